#include "backends/cuda/tactics/wgmma/generate.h"

#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/wgmma/endings.h"
#include "backends/cuda/tactics/wgmma/weights.h"
#include "base/math.h"
#include "ops/matmul.h"

namespace eaves::cuda::wgmma {
namespace {

/// Where a pixel starts in the input, in bytes.
Expr pixel_offset(const Job& job, const Index& pixel) {
  const Layer& layer = job.layer;
  const Index index = layer.index_in(*layer.input, pixel[0], pixel[1], pixel[2], 0);
  return dot(index, job.site->view(layer.input).strides) * operand_bytes(job.multiply);
}

/// How far the first and the last window's corners lie past the image's, which the copy engine keeps in a byte each.
Dims first_corner(const Layer& layer) { return {-layer.x.pad_before.value(), -layer.y.pad_before.value()}; }
Dims last_corner(const Layer& layer) {
  return {layer.x.pad_after.value() + 1 - layer.x.reach(), layer.y.pad_after.value() + 1 - layer.y.reach()};
}

TensorMap tensor_map(const Job& job, const Tiling& tiling, int64_t slot) {
  const Layer& layer = job.layer;
  const int64_t chunk_channels = tiling.row_bytes / operand_bytes(job.multiply);
  const int64_t pixels = 64 * tiling.tile_subtiles();
  if (tiling.feed == Feed::Matrix)
    return {slot, {layer.in_channels, layer.rows()}, {even_pitch(job, *layer.input).value()}, {chunk_channels, pixels}};

  TensorMap map{slot, {layer.in_channels, layer.x.in, layer.y.in, layer.images}};
  // An axis of size 1 may have any stride in a view, but not here.
  Expr span = round_up(layer.in_channels * operand_bytes(job.multiply), 16);
  for (size_t axis = 1; axis < 4; ++axis) {
    Index next(3);
    next[3 - axis] = 1;
    map.byte_strides.push_back(map.sizes[axis] == 1 ? span : pixel_offset(job, next));
    span = map.byte_strides.back() * map.sizes[axis];
  }
  if (tiling.feed == Feed::Halo) {
    const Geometry geometry(job, tiling);
    map.box = {chunk_channels, geometry.patch_x, geometry.patch_y, 1};
  } else {
    map.box = {chunk_channels, pixels};
    map.window_strides = {layer.x.stride, layer.y.stride};
    map.first_corner = first_corner(layer);
    map.last_corner = last_corner(layer);
  }
  return map;
}

Expr blocks_for(const Job& job, const Tiling& tiling, const Gpu& gpu) {
  const int64_t tiles_n = ceil_div(job.layer.out_channels, tiling.tile_n);
  const Expr tiles = ceil_div(subtiles_of(job, tiling.feed), tiling.tile_subtiles() * (tiling.pair ? 2 : 1)) * tiles_n;
  if (!tiling.persistent) return tiles * tiling.team();
  const int64_t teams = gpu.processors * tiling.blocks_per_processor / tiling.team();
  const bool keeps_its_channels = tiling.resident_weights || tiling.across > 1 || has_8_bits(job.multiply);
  return min(tiles, keeps_its_channels ? teams / tiles_n * tiles_n : teams) * tiling.team();
}

void declare_tiling(KernelWriter& writer, const Job& job, const Tiling& tiling) {
  const Layer& layer = job.layer;
  writer.constants({{"kMatrix", tiling.feed == Feed::Matrix},
                    {"kIm2col", tiling.feed == Feed::Im2col},
                    {"kHalo", tiling.feed == Feed::Halo},
                    {"kPadY", layer.y.pad_before.value()},
                    {"kPadX", layer.x.pad_before.value()},
                    {"kParts", tiling.parts},
                    {"kRowBytes", tiling.row_bytes},
                    {"kChunks", tiling.chunks},
                    {"kChunkChannels", tiling.row_bytes / operand_bytes(job.multiply)},
                    {"kStepTaps", tiling.step_taps},
                    {"kWarpgroups", tiling.warpgroups},
                    {"kSubtiles", tiling.subtiles},
                    {"kTileN", tiling.tile_n},
                    {"kRun", tiling.run},
                    {"kSplit", tiling.split},
                    {"kPair", tiling.pair},
                    {"kPersistent", tiling.persistent},
                    {"kResidentWeights", tiling.resident_weights},
                    {"kInputStages", tiling.input_stages},
                    {"kWeightStages", tiling.weight_stages},
                    {"kStagger", tiling.stagger},
                    {"kTradeRegisters", tiling.trades_registers()},
                    {"kBlocksPerProcessor", tiling.blocks_per_processor}});
  const Geometry geometry(job, tiling);
  const int64_t shared_bytes = geometry.shared_bytes(tiling);
  writer.constants({{"kTablesAt", shared_bytes - geometry.table_bytes}, {"kTablesEnd", shared_bytes}});
  writer.cluster(tiling.cluster());
  writer.element_type(job.element_type());
  if (has_8_bits(job.multiply)) writer.share_constants();
  writer.declare(wgmma_function("wgmma", tiling.tile_n, job.element_type(), false));

  const int64_t multiple = 16 / operand_bytes(job.multiply);
  writer.constants({{"kOutsInGroup", layer.out_channels / layer.groups},
                    {"kInsInGroup", layer.groups > 1 ? layer.in_channels / layer.groups : 0},
                    {"kAddressableChannels", multiple}});
}

}  // namespace

std::vector<Feed> feeds_for(const Job& job) {
  const Layer& layer = job.layer;
  const auto both = [&](const auto& holds) { return holds(layer.y) && holds(layer.x); };
  const auto is_padded_plainly = [](const Layer::Axis& axis) {
    return axis.pad_before.constant() >= 0 && axis.pad_after.constant() >= 0;
  };
  if (!is_input_ready(job) || !both(is_padded_plainly)) return {};
  const bool is_pointwise = both([](const Layer::Axis& axis) { return axis.is_pointwise(); });
  const bool needs_squares = job.ending == Job::Ending::Pool || job.ending == Job::Ending::Thin;
  if (!needs_squares && is_pointwise && even_pitch(job, *layer.input)) return {Feed::Matrix};
  if (layer.node->is(ops::kMatMul)) return {};

  std::vector<Feed> feeds;
  if (!needs_squares && both([](const Layer::Axis& axis) {
        return axis.stride <= 8 && std::max({axis.reach(), axis.pad_before.value(), axis.pad_after.value()}) < 128;
      }))
    feeds.push_back(Feed::Im2col);
  if ((layer.taps() > 1 || needs_squares) &&
      both([](const Layer::Axis& axis) { return axis.stride == 1 && axis.reach() <= 17; }))
    feeds.push_back(Feed::Halo);
  return feeds;
}

Kernel generate(const Job& job, const Tiling& tiling, const Gpu& gpu) {
  const Layer& layer = job.layer;
  KernelWriter writer(job.match, *job.site);
  const int slot = writer.arguments().slot_of(*layer.input);
  add_main_weights(writer, job, tiling);
  layer.declare_geometry(writer);
  declare_tiling(writer, job, tiling);
  writer.size("rows", layer.rows());
  writer.size("subtiles", subtiles_of(job, tiling.feed));
  declare_ending(writer, job, tiling);
  writer.set_arithmetic({.ratio = static_cast<double>(tiling.parts)});
  return writer.finish("wgmma_conv", {.blocks = blocks_for(job, tiling, gpu),
                                      .threads = tiling.threads(),
                                      .shared_bytes = Geometry(job, tiling).shared_bytes(tiling),
                                      .cluster = tiling.cluster(),
                                      .can_reverse = 1,
                                      .tensor_map = tensor_map(job, tiling, slot)});
}

}  // namespace eaves::cuda::wgmma
