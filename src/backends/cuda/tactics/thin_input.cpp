#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cuda/codegen/rounding.h"
#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/layer_tactic.h"
#include "backends/cuda/tactics/link.h"
#include "backends/cuda/tactics/operands.h"
#include "base/math.h"
#include "base/text.h"
#include "ops/quantization.h"
#include "ops/window.h"

namespace eaves::cuda {
namespace {

constexpr int64_t kQuad = 4;  // The channels of a pixel in shared memory, and the taps of a step.
constexpr int64_t kMostTaps = 256;
constexpr int64_t kMostPatchShare = 12;  // The pixels that a thread stages, in registers.

/// A pool that takes the maximum of the layer's activated result.
struct Pooling {
  Link activated;
  Layer pool;
};

/// How the kernel multiplies for a layer.
Multiply widened(Multiply multiply) { return has_8_bits(multiply) ? Multiply::Fp16 : multiply; }

struct Tiling {
  int64_t tile_y, tile_x, tile_n, run, threads;
  int64_t pooled_y = 0, pooled_x = 0;  ///< The windows that a tile lies under, if there is a pool.

  int64_t patch_pixels(const Layer& layer) const { return layer.y.span(tile_y) * layer.x.span(tile_x); }
  int64_t shared_bytes(const Layer& layer, Multiply multiply) const {
    const int64_t quads = round_up(layer.taps(), kQuad) * tile_n + round_up(patch_pixels(layer), 2);
    return quads * kQuad * operand_bytes(widened(multiply)) + (pooled_y > 0 ? 2 * tile_y * tile_x * (tile_n + 8) : 0);
  }
  Expr tiles(const Layer& layer, const std::optional<Pooling>& pooling) const {
    if (pooling)
      return layer.images * ceil_div(pooling->pool.y.out, pooled_y) * ceil_div(pooling->pool.x.out, pooled_x);
    return layer.images * ceil_div(layer.y.out, tile_y) * ceil_div(layer.x.out, tile_x);
  }
};

/// The smallest tile, which every layer that the tactic takes must allow.
constexpr Tiling kSmallest{4, 16, 64, 8, 64};

bool fits(const Tiling& tiling, const Layer& layer, Multiply multiply, const Gpu& gpu) {
  return tiling.patch_pixels(layer) <= kMostPatchShare * tiling.threads &&
         tiling.shared_bytes(layer, multiply) <= gpu.shared_bytes;
}

/// [tile][step][column][tap of the step][channel]
Tensor pack(const Layer& layer, const Tiling& tiling, Multiply multiply, const Filters& filters) {
  std::vector<float> values;
  for (int64_t first = 0; first < layer.out_channels; first += tiling.tile_n)
    for (int64_t step = 0; step < layer.taps(); step += kQuad)
      for (int64_t column = first; column < first + tiling.tile_n; ++column)
        for (int64_t i = 0; i < kQuad * kQuad; ++i)
          values.push_back(filters.weight(channel_in_column(column, tiling.run), step + i / kQuad, i % kQuad));
  Tensor packed(DType::UInt8, {std::ssize(values) * operand_bytes(multiply)});
  store_operands(values, multiply, packed.mutable_data());
  return packed;
}

void declare_pool(KernelWriter& writer, const Pooling& pooling, const Tiling& tiling) {
  const Layer& pool = pooling.pool;
  writer.constants({{"kPooledY", tiling.pooled_y},
                    {"kPooledX", tiling.pooled_x},
                    {"kPoolY", pool.y.filter},
                    {"kPoolX", pool.x.filter},
                    {"kPoolStrideY", pool.y.stride},
                    {"kPoolStrideX", pool.x.stride},
                    {"kPoolPadY", pool.y.pad_before.value()},
                    {"kPoolPadX", pool.x.pad_before.value()}});
  writer.size("pooled_height", pool.y.out);
  writer.size("pooled_width", pool.x.out);

  // Halves near this are whole numbers, so integers are rounded as they are stored. They saturate after the pool.
  constexpr double kWithoutFractions = 1536;
  const Link& first = pooling.activated;
  const DType dtype = first.result().dtype();
  const double offset = is_float(dtype) ? 0 : kWithoutFractions;
  Parameters parameters;
  const Expr channel = parameters.add_vector("group", pool.out_channels, lanes_within(pool.out_channels, tiling.run));
  const Expr value = writer.element_given({{first.layer.node, Expr::argument(0, DType::Float32)}}, first.result(),
                                          first.layer.index_in(first.result(), 0, 0, 0, channel));
  writer.constants({{"kActivatedLanes", parameters.lanes()}});
  writer.transformer("activate", parameters, offset > 0 ? to_be_rounded(value) + offset : to_be_rounded(value));
  pool.declare_pixel_epilogue(
      writer, lanes_within(pool.out_channels, 8), DType::Float32,
      [&](const Expr& total, const Index&) { return nearest(dtype, offset > 0 ? total - offset : total); });
}

Kernel generate(const Problem& problem, const std::optional<Pooling>& pooling, const Tiling& tiling,
                int64_t most_blocks) {
  const Layer& layer = problem.layer;
  const int64_t tiles_n = ceil_div(layer.out_channels, tiling.tile_n);
  KernelWriter writer(problem.match, *problem.site);
  layer.declare_geometry(writer);
  writer.constants(
      {{"kTileY", tiling.tile_y}, {"kTileX", tiling.tile_x}, {"kTileN", tiling.tile_n}, {"kRun", tiling.run}});
  const Multiply multiply = widened(problem.multiply);
  writer.element_type(operand_type(multiply));
  if (multiply != problem.multiply) writer.set_arithmetic({.ratio = 2});
  add_weights(
      writer, layer, DType::UInt8,
      text("quads of {}, tiles of {}, runs of {}", to_string(operand_type(multiply)), tiling.tile_n, tiling.run),
      std::bind_front(pack, layer, tiling, multiply));
  add_bias(writer, layer, tiles_n * tiling.tile_n);
  writer.size("last_y", layer.y.span(layer.y.out) - 1);
  writer.size("last_x", layer.x.span(layer.x.out) - 1);
  layer.declare_reader(writer, {.lanes = kQuad});
  writer.declare(text("#define EAVES_ENDING \"thin_input_{}.cuh\"", pooling ? "pool" : "store"));
  if (pooling)
    declare_pool(writer, *pooling, tiling);
  else
    layer.declare_row_epilogue(writer, lanes_within(layer.out_channels, tiling.run));
  return writer.finish("thin_input",
                       {.blocks = clamp(tiling.tiles(layer, pooling), 1, ceil_div(most_blocks, tiles_n)) * tiles_n,
                        .threads = tiling.threads,
                        .shared_bytes = tiling.shared_bytes(layer, problem.multiply)});
}

double estimate(const Problem& problem, const std::optional<Pooling>& pooling, const Tiling& tiling, const Gpu& gpu) {
  const Layer& layer = problem.layer;
  const double tiles = problem.optimal(tiling.tiles(layer, pooling) * ceil_div(layer.out_channels, tiling.tile_n));
  // For 32 pixels, a step makes four loads of pixels and one for every 8 filters. Each takes two cycles, as does an
  // mma.
  const int64_t step_cycles = (8 + tiling.tile_n / 2) * operand_bytes(widened(problem.multiply)) / 2;
  const int64_t strips_cycles = ceil_div(layer.taps(), kQuad) * step_cycles + tiling.tile_n * 2;
  const int64_t tile_cycles =
      ceil_div(tiling.tile_y * tiling.tile_x, 32) * strips_cycles + tiling.patch_pixels(layer) / 3;
  const double compute_us = std::ceil(tiles / gpu.processors) * static_cast<double>(tile_cycles) / gpu.clock_mhz;
  return gpu.step_us() + 0.5 + std::hypot(compute_us, gpu.transfer_us(problem.work.bytes()));
}

/// Tiles of pixels, or with a pool of its windows, and their threads. Under 3 by 3 windows they nearly fill whole
/// strips.
std::vector<Tiling> shapes_for(const std::optional<Pooling>& pooling) {
  if (!pooling)
    return {{4, 16, 0, 0, 64},  {8, 16, 0, 0, 128},  {16, 16, 0, 0, 128},
            {8, 32, 0, 0, 128}, {16, 16, 0, 0, 256}, {16, 32, 0, 0, 256}};
  std::vector<Tiling> shapes;
  for (const auto& [down, across, threads] :
       {std::array{4, 4, 96}, {4, 8, 160}, {7, 8, 128}, {7, 8, 256}, {8, 14, 256}})
    shapes.push_back(
        {pooling->pool.y.span<int64_t>(down), pooling->pool.x.span<int64_t>(across), 0, 0, threads, down, across});
  return shapes;
}

std::vector<Candidate> candidates_for(const std::shared_ptr<const Problem>& problem,
                                      const std::optional<Pooling>& pooling, const Gpu& gpu) {
  const Layer& layer = problem->layer;
  const int64_t widest = layer.out_channels <= 16   ? round_up(layer.out_channels, 8)
                         : layer.out_channels <= 32 ? 32
                                                    : 64;
  std::vector<Candidate> candidates;
  for (Tiling tiling : shapes_for(pooling)) {
    tiling.run =
        pooling ? std::min<int64_t>(widest / 4, 8) : run_for(widest, *problem->match.outputs[0], *problem->site);
    for (const int64_t tile_n : {widest, widest / 2}) {
      tiling.tile_n = tile_n;
      if (tile_n < 4 * tiling.run || !fits(tiling, layer, problem->multiply, gpu)) continue;
      const int64_t resident =
          std::min(512 / tiling.threads, gpu.shared_bytes / tiling.shared_bytes(layer, problem->multiply));
      candidates.push_back(
          {text("{}x{} pixels, {} channels, {} threads", tiling.tile_y, tiling.tile_x, tile_n, tiling.threads),
           estimate(*problem, pooling, tiling, gpu),
           [=, blocks = resident * gpu.processors] { return generate(*problem, pooling, tiling, blocks); }});
    }
  }
  return candidates;
}

class ThinInputTactic final : public LayerTactic {
 public:
  explicit ThinInputTactic(const Gpu& gpu) : LayerTactic("thin input", gpu) {}

 private:
  bool takes(const Layer& layer, Multiply multiply) const override { return has_thin_input(layer, multiply, gpu()); }
  bool computes_its_input(const Layer& /*layer*/) const override { return true; }

  std::vector<Candidate> offers(const std::shared_ptr<const Problem>& problem) const override {
    return candidates_for(problem, std::nullopt, gpu());
  }
};

class ThinInputPoolTactic final : public GpuTactic {
 public:
  explicit ThinInputPoolTactic(const Gpu& gpu) : GpuTactic("thin input pool", gpu) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    const std::optional<Pooling> pooling = pooling_after(anchor, site);
    if (!pooling) return {};
    std::vector<Match> matches;
    for (const Link& last : links_from(pooling->pool, site)) {
      if (!last.can_follow(anchor, site)) continue;
      for (Nodes nodes : prologues_of(anchor, site)) {
        for (const Match* part : {&pooling->activated.match, &last.match})
          nodes.insert(nodes.end(), part->nodes.begin(), part->nodes.end());
        matches.push_back(Match::of(std::move(nodes), site));
      }
    }
    return matches;
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    return candidates_for(std::make_shared<const Problem>(Problem::of(match, site)),
                          pooling_after(anchor_of(match), site), gpu());
  }

 private:
  std::optional<Pooling> pooling_after(const Node& anchor, const Site& site) const {
    const std::optional<Layer> layer = anchor.is(ops::kConv) ? Layer::of(anchor) : std::nullopt;
    if (!layer || !has_thin_input(*layer, site.multiply.at(&anchor), gpu())) return std::nullopt;
    const Multiply multiply = widened(site.multiply.at(&anchor));
    const Link first = requantised(*layer, site);
    const DType stored = site.view(&first.result()).dtype;
    if (!has_16_bits(multiply) ||
        (ops::is_code(stored) ? multiply != Multiply::Fp16 : stored != operand_type(multiply)))
      return std::nullopt;
    const Node* reader = first.sole_reader(site);
    const std::optional<Layer> pool = reader != nullptr ? Layer::of(*reader) : std::nullopt;
    const auto is_small = [](const Layer::Axis& axis) {
      return axis.filter <= 3 && axis.stride <= axis.filter && axis.dilation == 1 && axis.pad_before.constant() >= 0;
    };
    if (!pool || !takes_maximum(*pool) || !is_small(pool->y) || !is_small(pool->x)) return std::nullopt;
    return Pooling{first, *pool};
  }
};

}  // namespace

bool has_thin_input(const Layer& layer, Multiply multiply, const Gpu& gpu) {
  return gpu.has_mma(widened(multiply)) && layer.can_sum_in_floats() && layer.node->is(ops::kConv) &&
         layer.input->rank() == 4 && layer.in_channels <= kQuad && layer.taps() <= kMostTaps &&
         fits(kSmallest, layer, multiply, gpu);
}

std::unique_ptr<Tactic> thin_input_tactic(const Gpu& gpu) { return std::make_unique<ThinInputTactic>(gpu); }
std::unique_ptr<Tactic> thin_input_pool_tactic(const Gpu& gpu) { return std::make_unique<ThinInputPoolTactic>(gpu); }

}  // namespace eaves::cuda
