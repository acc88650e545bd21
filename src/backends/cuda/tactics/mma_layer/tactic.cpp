#include <algorithm>
#include <cstring>

#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/mma_layer/tiling.h"
#include "backends/cuda/tactics/shortlist.h"
#include "base/parallel.h"
#include "base/text.h"
#include "ops/matmul.h"

namespace eaves::cuda {
namespace mma {
namespace {

constexpr size_t kMostCandidates = 16;

/// From one image, line and pixel of the input to the next, in vectors of 16 bytes. Nothing where the kernel's 32-bit
/// offsets cannot reach all pixels that way.
std::optional<Shape> vector_strides(const Problem& problem) {
  const Layer& layer = problem.layer;
  const auto vectors_to = [&](const Expr& image, const Expr& y, const Expr& x) {
    const Index index = layer.index_in(*layer.input, image, y, x, 0);
    return floor_div(dot(index, problem.site->view(layer.input).strides) * operand_bytes(problem.multiply), 16);
  };
  Shape strides;
  if (!layer.node->is(ops::kMatMul))
    strides = {vectors_to(1, 0, 0), vectors_to(0, 1, 0), vectors_to(0, 0, 1)};
  else if (const std::optional<Expr> pitch = even_pitch(problem, *layer.input))
    strides = {0, 0, floor_div(*pitch, 16)};
  else
    return std::nullopt;
  const Expr end = dot(Shape{layer.images, layer.y.in, layer.x.in}, strides);
  const bool ascend = std::ranges::all_of(strides, [](const Expr& stride) { return stride->range.min >= 0; });
  return ascend && end->range.max < int64_t{1} << 32 ? std::optional(strides) : std::nullopt;
}

/// All that the packed weights depend on.
struct Packing {
  int64_t chunks, row_bytes, parts, block_n, run;
};

/// [chunk][tap][slice][16 columns][thread][column 0 or 8][half of the slice], in words.
Tensor pack(const Problem& problem, const Packing& packing, const Filters& filters) {
  const int64_t groups = round_up(problem.layer.out_channels, packing.block_n) / 16;
  const int64_t taps = problem.layer.taps() * packing.parts;
  const int64_t row_slices = packing.row_bytes / 32;
  Tensor packed(DType::UInt8, {packing.chunks, taps, row_slices, groups, 512});
  std::byte* const to = packed.mutable_data();
  parallel_for(groups, [&](int64_t group) {
    std::vector<std::byte> row(packing.chunks * packing.row_bytes);
    std::vector<float> values(row.size() / operand_bytes(problem.multiply));
    const int64_t first_in = first_input_channel(problem, 16 * group / packing.block_n * packing.block_n);
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t column = 0; column < 16; ++column) {
        filters.weights(channel_in_column(16 * group + column, packing.run), tap / packing.parts, first_in, values);
        if (packing.parts > 1)
          for (float& value : values) value = part_of(value, tap);
        store_operands(values, problem.multiply, row.data());
        for (int64_t slice = 0; slice < packing.chunks * row_slices; ++slice) {
          const int64_t place = (slice / row_slices * taps + tap) * row_slices + slice % row_slices;
          std::byte* const quad = to + 512 * (place * groups + group) + 64 * (column % 8) + 8 * (column / 8);
          for (int64_t word = 0; word < 8; ++word)
            std::memcpy(quad + 16 * (word % 4) + 4 * (word / 4), &row[32 * slice + 4 * word], 4);
        }
      }
    }
  });
  return packed;
}

void declare_input(KernelWriter& writer, const Problem& problem, const Tiling& tiling) {
  const Layer& layer = problem.layer;
  const int64_t bytes = layer.in_channels * operand_bytes(problem.multiply);
  writer.constants({{"kInputBytes", bytes},
                    {"kWholeChunks", layer.groups == 1 && bytes % tiling.row_bytes == 0},
                    {"kOutsInGroup", layer.out_channels / layer.groups},
                    {"kBytesInGroup", layer.groups > 1 ? bytes / layer.groups : 0}});
  const Shape strides = vector_strides(problem).value();
  writer.size("stride_image", strides[0]);
  writer.size("stride_y", strides[1]);
  writer.size("stride_x", strides[2]);
  writer.size("in_height", layer.y.in);
  writer.size("in_width", layer.x.in);
  writer.size("pad_top", layer.y.pad_before);
  writer.size("pad_left", layer.x.pad_before);
  writer.declare(text(
      "DEVICE auto* input_vectors(const Arguments& args) {{ return reinterpret_cast<const Access<16>*>(args.{}); }}",
      writer.arguments().input(writer.arguments().slot_of(*layer.input)).name));
}

Kernel generate(const Problem& problem, const Feed& feed, const Tiling& tiling) {
  const Layer& layer = problem.layer;
  const Packing packing{tiling.chunks, tiling.row_bytes, feed.has_parts() ? feed.step_taps : 1, tiling.block_n(),
                        run_for(tiling.warp_n, *problem.match.outputs[0], *problem.site)};
  const int64_t columns = round_up(layer.out_channels, tiling.block_n());
  KernelWriter writer(problem.match, *problem.site);
  declare_input(writer, problem, tiling);
  add_weights(
      writer, layer, DType::UInt8,
      text("fragments for {} columns by {} bytes in rows of {}, runs of {}, operands of {} in {}, spans of {}", columns,
           tiling.chunks * tiling.row_bytes, layer.taps() * packing.parts > 1 ? tiling.row_bytes : 0, packing.run,
           to_string(operand_type(problem.multiply)), packing.parts, layer.groups > 1 ? packing.block_n : 0),
      std::bind_front(pack, problem, packing));
  add_bias(writer, layer, columns);
  layer.declare_geometry(writer);
  writer.element_type(problem.element_type());
  if (has_8_bits(problem.multiply)) writer.share_constants();
  writer.constants({{"kWarpM", tiling.warp_m},
                    {"kTileN", tiling.warp_n},
                    {"kRun", packing.run},
                    {"kWarpsM", tiling.warps_m},
                    {"kWarpsN", tiling.warps_n},
                    {"kSplit", tiling.split},
                    {"kRowBytes", tiling.row_bytes},
                    {"kChunks", tiling.chunks},
                    {"kStepTaps", tiling.step_taps},
                    {"kTapShift", tiling.tap_shift},
                    {"kStages", tiling.stages},
                    {"kBlocksPerProcessor", tiling.blocks_per_processor}});
  writer.size("pitch", feed.pitch);
  writer.size("positions", positions_of(layer, feed));
  layer.declare_row_epilogue(writer, lanes_within(layer.out_channels, packing.run), sum_type(problem.multiply));
  return writer.finish("mma_layer",
                       {.blocks = ceil_div(positions_of(layer, feed), tiling.block_m()) * (columns / tiling.block_n()),
                        .threads = tiling.threads(),
                        .shared_bytes = tiling.shared_bytes()});
}

/// How much less a tiling is worth trying once another has been: the model errs alike on those that are alike.
double likeness(const Tiling& a, const Tiling& b) {
  if (a == b) return 1;
  const bool same_block = a.block_m() == b.block_m() && a.block_n() == b.block_n();
  const bool same_warps = a.warp_m == b.warp_m && a.warp_n == b.warp_n && a.split == b.split;
  if (a.tap_shift != b.tap_shift) return same_block && same_warps ? 0.01 : 0;
  return same_block && same_warps ? 0.08 : same_block || same_warps ? 0.02 : 0.005;
}

class MmaLayerTactic final : public LayerTactic {
 public:
  explicit MmaLayerTactic(const Gpu& gpu) : LayerTactic("mma layer", gpu) {}

 private:
  /// On Hopper it is left the layers whose padding depends on a free size, which the copy engine cannot follow.
  bool takes(const Layer& layer, Multiply multiply) const override {
    const auto is_settled = [](const Layer::Axis& axis) {
      return axis.pad_before.is_constant() && axis.pad_after.is_constant();
    };
    const bool is_depthwise = layer.groups > 1 && layer.is_channelwise();
    return gpu().has_mma(multiply) && !is_depthwise &&
           !(gpu().has_wgmma() && is_settled(layer.y) && is_settled(layer.x));
  }

  std::vector<Candidate> offers(const std::shared_ptr<const Problem>& problem) const override {
    if (!is_input_ready(*problem) || !vector_strides(*problem)) return {};
    const std::vector<Feed> feeds = feeds_for(*problem);
    std::vector<Ranked<Tiling>> all;
    for (const Feed& feed : feeds) {
      const int64_t positions = evaluate(positions_of(problem->layer, feed), problem->site->optimal_sizes);
      for (const Tiling& tiling : tilings_for(*problem, feed, positions, gpu()))
        all.push_back({tiling, estimate_us(*problem, tiling, positions, gpu())});
    }
    std::vector<Candidate> candidates;
    for (const Ranked<Tiling>& ranked : shortlist(std::move(all), kMostCandidates, likeness)) {
      const Feed& feed = *std::ranges::find(feeds, ranked.tiling.tap_shift, &Feed::tap_shift);
      candidates.push_back({ranked.tiling.name(), ranked.estimated_us,
                            [problem, feed, tiling = ranked.tiling] { return generate(*problem, feed, tiling); }});
    }
    return candidates;
  }
};

}  // namespace
}  // namespace mma

std::unique_ptr<Tactic> mma_layer_tactic(const Gpu& gpu) { return std::make_unique<mma::MmaLayerTactic>(gpu); }

}  // namespace eaves::cuda
