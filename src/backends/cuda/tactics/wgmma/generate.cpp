#include "backends/cuda/tactics/wgmma/generate.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "backends/cuda/tactics/filters.h"
#include "base/math.h"
#include "base/parallel.h"
#include "base/text.h"
#include "ops/matmul.h"

namespace eaves::cuda::wgmma {
namespace {

/// Where a pixel starts in the input, in bytes.
Expr pixel_offset(const Problem& problem, const Index& pixel) {
  const Layer& layer = problem.layer;
  const Index index = layer.index_in(*layer.input, pixel[0], pixel[1], pixel[2], 0);
  return dot(index, problem.site->view(layer.input).strides) * operand_bytes(problem.multiply);
}

/// The bytes from each pixel of the input to the next, if they are evenly spaced throughout.
std::optional<Expr> even_pitch(const Problem& problem) {
  const Layer& layer = problem.layer;
  if (layer.rows() == 1) return round_up(layer.in_channels * operand_bytes(problem.multiply), 16);
  const View& view = problem.site->view(layer.input);
  const Dims order = layer.layout_for(*layer.input).order;
  std::optional<Expr> pitch;
  Expr pixels = 1;
  for (auto axis = order.rbegin() + 1; axis != order.rend(); pixels = pixels * view.shape[*axis++]) {
    if (view.shape[*axis] == 1) continue;
    if (!pitch) pitch = view.strides[*axis];
    if (view.strides[*axis] != *pitch * pixels) return std::nullopt;
  }
  return pitch.value() * operand_bytes(problem.multiply);
}

/// How far the first and the last window's corners lie past the image's, which the copy engine keeps in a byte each.
Dims first_corner(const Layer& layer) { return {-layer.x.pad_before.value(), -layer.y.pad_before.value()}; }
Dims last_corner(const Layer& layer) {
  return {layer.x.pad_after.value() + 1 - layer.x.reach(), layer.y.pad_after.value() + 1 - layer.y.reach()};
}

TensorMap tensor_map(const Problem& problem, const Tiling& tiling, int64_t slot) {
  const Layer& layer = problem.layer;
  const int64_t chunk_channels = tiling.row_bytes / operand_bytes(problem.multiply);
  const int64_t pixels = 64 * tiling.tile_subtiles();
  if (tiling.feed == Feed::Matrix)
    return {slot, {layer.in_channels, layer.rows()}, {even_pitch(problem).value()}, {chunk_channels, pixels}};

  TensorMap map{slot, {layer.in_channels, layer.x.in, layer.y.in, layer.images}};
  // An axis of size 1 may have any stride in a view, but not here.
  Expr span = round_up(layer.in_channels * operand_bytes(problem.multiply), 16);
  for (size_t axis = 1; axis < 4; ++axis) {
    Index next(3);
    next[3 - axis] = 1;
    map.byte_strides.push_back(map.sizes[axis] == 1 ? span : pixel_offset(problem, next));
    span = map.byte_strides.back() * map.sizes[axis];
  }
  if (tiling.feed == Feed::Halo) {
    const Geometry geometry(layer, tiling);
    map.box = {chunk_channels, geometry.patch_x, geometry.patch_y, 1};
  } else {
    map.box = {chunk_channels, pixels};
    map.window_strides = {layer.x.stride, layer.y.stride};
    map.first_corner = first_corner(layer);
    map.last_corner = last_corner(layer);
  }
  return map;
}

/// One of two TF32 numbers that add up to a weight. Both have its sign, so that an infinite input stays infinite.
float part_of(float weight, int64_t part) {
  constexpr uint32_t kTf32Bits = 0xffffe000;
  const auto leading = std::bit_cast<float>(std::bit_cast<uint32_t>(weight) & kTf32Bits);
  if (part == 0) return leading;
  return weight == leading ? weight * 0x1p-30F : weight - leading;
}

/// [chunk][tap][column][row_bytes], as they must lie in shared memory, so that plain bulk copies can bring them.
Tensor pack(const Problem& problem, const Tiling& tiling, const Filters& filters) {
  constexpr int64_t kColumnsAtOnce = 8;
  const Layer& layer = problem.layer;
  const int64_t columns = round_up(layer.out_channels, tiling.tile_n);
  const int64_t taps = layer.taps() * tiling.parts;
  Tensor packed(DType::UInt8, {tiling.chunks, taps, columns, tiling.row_bytes});
  std::byte* const to = packed.mutable_data();
  parallel_for(columns / kColumnsAtOnce, [&](int64_t task) {
    std::vector<std::byte> row(tiling.chunks * tiling.row_bytes);
    std::vector<float> values(row.size() / operand_bytes(problem.multiply));
    for (int64_t column = task * kColumnsAtOnce; column < (task + 1) * kColumnsAtOnce; ++column) {
      const int64_t first_in = first_input_channel(problem, column - column % tiling.tile_n);
      const int64_t swizzle = column * tiling.row_bytes / 128 * 16 % tiling.row_bytes;
      for (int64_t tap = 0; tap < taps; ++tap) {
        filters.weights(channel_in_column(column, tiling.run), tap / tiling.parts, first_in, values);
        if (tiling.parts > 1)
          std::ranges::transform(values, values.begin(), [&](float weight) { return part_of(weight, tap); });
        store_operands(values, problem.multiply, row.data());
        for (int64_t chunk = 0; chunk < tiling.chunks; ++chunk)
          for (int64_t at = 0; at < tiling.row_bytes; at += 16)
            std::memcpy(to + ((chunk * taps + tap) * columns + column) * tiling.row_bytes + (at ^ swizzle),
                        &row[chunk * tiling.row_bytes + at], 16);
      }
    }
  });
  return packed;
}

/// The instruction lists each accumulator, so it differs with the tile's width.
std::string wgmma_function(int64_t tile_n, Multiply multiply) {
  std::vector<int64_t> sums(tile_n / 2);
  std::iota(sums.begin(), sums.end(), 0);
  const bool is_half = multiply == Multiply::Fp16;
  return text(R"(DEVICE void wgmma(float* sums, u64 pixels, u64 filters) {{
  asm volatile("wgmma.mma_async.sync.aligned.m64n{}{} {{{}}}, %{}, %{}, 1, 1, 1{};" : {} : "l"(pixels), "l"(filters));
}})",
              tile_n, is_half ? "k16.f32.f16.f16" : "k8.f32.tf32.tf32",
              join(sums, ", ", [](int64_t i) { return text("%{}", i); }), sums.size(), sums.size() + 1,
              is_half ? ", 0, 0" : "", join(sums, ", ", [](int64_t i) { return text(R"("+f"(sums[{}]))", i); }));
}

/// As many units as the registers that the accumulators leave can hold the operands of.
int64_t units_fetched_ahead(const Problem& problem, const Tiling& tiling) {
  constexpr int64_t kOtherRegisters = 40;
  int64_t bytes = 0;
  for (const Value* input : problem.match.inputs)
    if (std::ranges::count(problem.layer.node->inputs, input) == 0 || input->users.size() > 1)
      bytes += tiling.run * element_bytes(*input, *problem.site);
  const int64_t spare_bytes = 4 * (tiling.registers() - tiling.accumulators() - kOtherRegisters);
  return std::clamp<int64_t>(spare_bytes / std::max<int64_t>(bytes, 1), 1, tiling.accumulators() / tiling.run);
}

Expr blocks_for(const Layer& layer, const Tiling& tiling, const Gpu& gpu) {
  const int64_t tiles_n = ceil_div(layer.out_channels, tiling.tile_n);
  const Expr tiles =
      ceil_div(subtiles_of(layer, tiling.feed), tiling.tile_subtiles() * (tiling.pair ? 2 : 1)) * tiles_n;
  if (!tiling.persistent) return tiles * tiling.cluster();
  const int64_t clusters = gpu.processors * tiling.blocks_per_processor / tiling.cluster();
  return min(tiles, tiling.resident_weights ? clusters / tiles_n * tiles_n : clusters) * tiling.cluster();
}

void declare_tiling(KernelWriter& writer, const Problem& problem, const Tiling& tiling) {
  const Layer& layer = problem.layer;
  writer.constants({{"kMatrix", tiling.feed == Feed::Matrix},
                    {"kIm2col", tiling.feed == Feed::Im2col},
                    {"kHalo", tiling.feed == Feed::Halo},
                    {"kPadY", layer.y.pad_before.value()},
                    {"kPadX", layer.x.pad_before.value()},
                    {"kParts", tiling.parts},
                    {"kRowBytes", tiling.row_bytes},
                    {"kChunks", tiling.chunks},
                    {"kChunkChannels", tiling.row_bytes / operand_bytes(problem.multiply)},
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
                    {"kFetchAhead", units_fetched_ahead(problem, tiling)},
                    {"kTradeRegisters", tiling.trades_registers()},
                    {"kBlocksPerProcessor", tiling.blocks_per_processor}});
  writer.cluster(tiling.cluster());
  writer.declare(wgmma_function(tiling.tile_n, problem.multiply));

  const int64_t multiple = 16 / operand_bytes(problem.multiply);
  writer.constants({{"kOutsInGroup", layer.out_channels / layer.groups},
                    {"kInsInGroup", layer.groups > 1 ? layer.in_channels / layer.groups : 0},
                    {"kAddressableChannels", multiple}});
}

}  // namespace

std::vector<Feed> feeds_for(const Problem& problem) {
  const Layer& layer = problem.layer;
  const View& view = problem.site->view(layer.input);
  const auto both = [&](const auto& holds) { return holds(layer.y) && holds(layer.x); };
  const auto is_padded_plainly = [](const Layer::Axis& axis) {
    return axis.pad_before.constant() >= 0 && axis.pad_after.constant() >= 0;
  };
  if (view.dtype != (problem.multiply == Multiply::Fp16 ? DType::Float16 : DType::Float32) ||
      !view.conforms_to(layer.layout_for(*layer.input)) || !both(is_padded_plainly))
    return {};
  if (both([](const Layer::Axis& axis) { return axis.is_pointwise(); }) && even_pitch(problem)) return {Feed::Matrix};
  if (layer.node->is(ops::kMatMul)) return {};

  std::vector<Feed> feeds;
  if (both([](const Layer::Axis& axis) {
        return axis.stride <= 8 && std::max({axis.reach(), axis.pad_before.value(), axis.pad_after.value()}) < 128;
      }))
    feeds.push_back(Feed::Im2col);
  if (layer.taps() > 1 && both([](const Layer::Axis& axis) { return axis.stride == 1 && axis.reach() <= 17; }))
    feeds.push_back(Feed::Halo);
  return feeds;
}

Kernel generate(const Problem& problem, const Tiling& tiling, const Gpu& gpu) {
  const Layer& layer = problem.layer;
  const int64_t columns = round_up(layer.out_channels, tiling.tile_n);
  KernelWriter writer(problem.match, *problem.site);
  const int slot = writer.arguments().slot_of(*layer.input);
  add_weights(writer, layer, DType::UInt8,
              text("{} chunks of {} columns by {} bytes, runs of {}, operands of {} in {}, spans of {}", tiling.chunks,
                   columns, tiling.row_bytes, tiling.run, operand_bytes(problem.multiply), tiling.parts,
                   layer.groups > 1 ? tiling.tile_n : 0),
              std::bind_front(pack, problem, tiling));
  add_bias(writer, layer, columns);
  layer.declare_geometry(writer);
  declare_tiling(writer, problem, tiling);
  writer.size("rows", layer.rows());
  writer.size("subtiles", subtiles_of(layer, tiling.feed));
  layer.declare_row_epilogue(writer, lanes_within(layer.out_channels, tiling.run));
  writer.set_arithmetic({.ratio = static_cast<double>(tiling.parts)});
  return writer.finish("wgmma_conv", {.blocks = blocks_for(layer, tiling, gpu),
                                      .threads = tiling.threads(),
                                      .shared_bytes = Geometry(layer, tiling).shared_bytes(tiling),
                                      .cluster = tiling.cluster(),
                                      .tensor_map = tensor_map(problem, tiling, slot)});
}

}  // namespace eaves::cuda::wgmma
