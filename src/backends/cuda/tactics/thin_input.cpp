#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/layer_tactic.h"
#include "base/math.h"
#include "base/text.h"
#include "ops/window.h"

namespace eaves::cuda {
namespace {

constexpr int64_t kQuad = 4;  // The channels of a pixel in shared memory, and the taps of a step.
constexpr int64_t kMostTaps = 256;
constexpr int64_t kMostPatchShare = 12;  // The pixels that a thread stages, in registers.

struct Tiling {
  int64_t tile_y, tile_x, tile_n, run, threads;

  int64_t patch_pixels(const Layer& layer) const { return layer.y.span(tile_y) * layer.x.span(tile_x); }
  int64_t shared_bytes(const Layer& layer, Multiply multiply) const {
    return (round_up(layer.taps(), kQuad) * tile_n + patch_pixels(layer)) * kQuad * operand_bytes(multiply);
  }
  Expr tiles(const Layer& layer) const {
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

Kernel generate(const Problem& problem, const Tiling& tiling, int64_t most_blocks) {
  const Layer& layer = problem.layer;
  const int64_t tiles_n = ceil_div(layer.out_channels, tiling.tile_n);
  KernelWriter writer(problem.match, *problem.site);
  layer.declare_geometry(writer);
  writer.constants({{"kTileY", tiling.tile_y},
                    {"kTileX", tiling.tile_x},
                    {"kTileN", tiling.tile_n},
                    {"kRun", tiling.run},
                    {"kTf32", problem.multiply == Multiply::Tf32}});
  add_weights(
      writer, layer, DType::UInt8,
      text("quads of {} bytes, tiles of {}, runs of {}", operand_bytes(problem.multiply), tiling.tile_n, tiling.run),
      std::bind_front(pack, layer, tiling, problem.multiply));
  add_bias(writer, layer, tiles_n * tiling.tile_n);
  layer.declare_reader(writer, {tiling.tile_y, tiling.tile_x, kQuad});
  layer.declare_row_epilogue(writer, lanes_within(layer.out_channels, tiling.run));
  return writer.finish("thin_input", {.blocks = clamp(tiling.tiles(layer), 1, ceil_div(most_blocks, tiles_n)) * tiles_n,
                                      .threads = tiling.threads,
                                      .shared_bytes = tiling.shared_bytes(layer, problem.multiply)});
}

class ThinInputTactic final : public LayerTactic {
 public:
  explicit ThinInputTactic(const Gpu& gpu) : LayerTactic("thin input", gpu) {}

 private:
  bool takes(const Layer& layer, Multiply multiply) const override { return has_thin_input(layer, multiply, gpu()); }
  bool computes_its_input() const override { return true; }

  std::vector<Candidate> offers(const std::shared_ptr<const Problem>& problem) const override {
    const Layer& layer = problem->layer;
    const int64_t widest = layer.out_channels <= 16   ? round_up(layer.out_channels, 8)
                           : layer.out_channels <= 32 ? 32
                                                      : 64;
    const int64_t run =
        std::min(widest / 4, 16 / std::max<int64_t>(element_bytes(*problem->match.outputs[0], *problem->site), 2));
    std::vector<Candidate> candidates;
    for (const auto& [tile_y, tile_x, threads] :
         {std::array{4, 16, 64}, {8, 16, 128}, {16, 16, 128}, {8, 32, 128}, {16, 16, 256}, {16, 32, 256}}) {
      for (const int64_t tile_n : {widest, widest / 2}) {
        const Tiling tiling{tile_y, tile_x, tile_n, run, threads};
        if (tile_n < 4 * run || !fits(tiling, layer, problem->multiply, gpu())) continue;
        const int64_t resident =
            std::min(512 / tiling.threads, gpu().shared_bytes / tiling.shared_bytes(layer, problem->multiply));
        candidates.push_back(
            {text("{}x{} pixels, {} channels, {} threads", tile_y, tile_x, tile_n, threads), estimate(*problem, tiling),
             [=, blocks = resident * gpu().processors] { return generate(*problem, tiling, blocks); }});
      }
    }
    return candidates;
  }

  double estimate(const Problem& problem, const Tiling& tiling) const {
    const Layer& layer = problem.layer;
    const double tiles = problem.optimal(tiling.tiles(layer) * ceil_div(layer.out_channels, tiling.tile_n));
    // For 32 pixels, a step makes four loads of pixels and one for every 8 filters. Each takes two cycles, as does an
    // mma.
    const int64_t step_cycles = (8 + tiling.tile_n / 2) * operand_bytes(problem.multiply) / 2;
    const int64_t strips_cycles = ceil_div(layer.taps(), kQuad) * step_cycles + tiling.tile_n * 2;
    const int64_t tile_cycles = tiling.tile_y * tiling.tile_x / 32 * strips_cycles + tiling.patch_pixels(layer) / 3;
    const double compute_us = std::ceil(tiles / gpu().processors) * static_cast<double>(tile_cycles) / gpu().clock_mhz;
    return gpu().step_us() + 0.5 + std::hypot(compute_us, gpu().transfer_us(problem.work.bytes()));
  }
};

}  // namespace

bool has_thin_input(const Layer& layer, Multiply multiply, const Gpu& gpu) {
  return gpu.architecture >= 80 && multiply != Multiply::Exact && layer.node->is(ops::kConv) &&
         layer.input->rank() == 4 && layer.in_channels <= kQuad && layer.taps() <= kMostTaps &&
         fits(kSmallest, layer, multiply, gpu);
}

std::unique_ptr<Tactic> thin_input_tactic(const Gpu& gpu) { return std::make_unique<ThinInputTactic>(gpu); }

}  // namespace eaves::cuda
