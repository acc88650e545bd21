#include "backends/cpu/operations/tiled_convolution.h"

#include <algorithm>

namespace eaves::cpu {
namespace {

/// So many floats can be read by every thread, from the last cache.
constexpr int64_t kSharedWeights = 1 << 20;

/// Each batch passes over all the weights, so the further away those are, the more tiles it needs.
int64_t most_tiles_for(int64_t weights) {
  if (weights <= 2 * kCachedFloats) return 2 * kTileRows;
  if (weights <= kSharedWeights) return 4 * kTileRows;
  return (weights <= 4 * kSharedWeights ? 9 : 18) * kTileRows;
}

}  // namespace

TiledConvolution::TiledConvolution(const Geometry& geometry, int64_t tile, int64_t depth, int64_t panel,
                                   const Call& call, const Sink& sink)
    : g_(geometry),
      tile_(tile),
      call_(call),
      side_(tile + 2),
      across_(ceil_div(g_.x.out, tile)),
      down_(ceil_div(g_.y.out, tile)),
      depth_(depth),
      panel_(panel),
      sink_(sink) {}

void TiledConvolution::run() const {
  const int64_t weights = positions() * depth_ * g_.out_channels;
  const int64_t threads = std::min(thread_count(), tasks_for(2.0 * static_cast<double>(weights * tiles())));
  const int64_t batches = ceil_div(tiles(), most_tiles_for(weights));
  const bool has_tiles_for_all =
      weights <= kSharedWeights ? tiles() >= 2 * kTileRows * threads : batches >= 2 * threads;
  if (has_tiles_for_all || blocks() < threads)
    return run_apart(std::min(round_up(batches, threads), ceil_div(tiles(), kTileRows)));
  const int64_t rounds = ceil_div(batches, threads);
  for (int64_t round = 0; round < rounds; ++round) run_together(Share::of(round, rounds, tiles()), threads);
}

/// Each thread takes whole batches.
void TiledConvolution::run_apart(int64_t batches) const {
  run_tasks(batches, [&](int64_t task) {
    const Batch batch = batch_of(Share::of(task, batches, tiles(), kTileRows));
    transform_inputs(batch, batch);
    for (int64_t block = 0; block < blocks(); ++block) finish(batch, block);
  });
}

/// The threads share a batch, and each reads only a part of the weights.
void TiledConvolution::run_together(Share tiles, int64_t threads) const {
  const Batch batch = batch_of(tiles);
  const int64_t parts = std::min(threads, batch.count);
  run_tasks(parts, [&](int64_t task) {
    const Share part = Share::of(task, parts, batch.count);
    transform_inputs(batch, {batch.first + part.first, part.count});
  });
  run_tasks(blocks(), [&](int64_t block) { finish(batch, block); });
}

/// Valid until this thread asks for another.
TiledConvolution::Batch TiledConvolution::batch_of(Share tiles) const {
  thread_local Scratch scratch;
  const int64_t pitch = round_up(depth_, kMostLanes) + (depth_ % 256 == 0 ? kMostLanes : 0);
  const int64_t position_pitch = staggered(tiles.count * pitch);
  const int64_t floats = positions() * position_pitch;
  float* const transformed = scratch.reserve(floats + tiles.count);
  return {tiles, transformed, pitch, position_pitch, reinterpret_cast<bool*>(transformed + floats)};
}

void TiledConvolution::transform_inputs(const Batch& batch, Share part) const {
  const FlushDenormals flushing;
  for (int64_t tile = part.first; tile < part.end(); ++tile) transform_input(batch, tile);
}

/// Computes one block of output channels.
void TiledConvolution::finish(const Batch& batch, int64_t block) const {
  const FlushDenormals flushing;
  const int64_t first = block * kWinogradBlock;
  const int64_t channels = std::min(kWinogradBlock, g_.out_channels - first);
  const int64_t columns = round_up(channels, call_.kernels.lanes);
  const int64_t products_pitch = staggered(batch.count * columns);
  thread_local Scratch scratch;
  float* const products = scratch.reserve(positions() * products_pitch);
  const float* weights = call_.floats(1) + first * positions() * depth_;
  for (int64_t position = 0; position < positions(); ++position) {
    multiply({.a = {batch.transformed + position * batch.position_pitch, batch.pitch},
              .b = {weights, panel_ * depth_},
              .rows = batch.count,
              .columns = columns,
              .depth = depth_,
              .out = {products + position * products_pitch, columns}});
    weights += round_up(channels, panel_) * depth_;
  }

  // Tiles side by side are written together, since an epilogue's program is dear to start.
  for (int64_t tile = batch.first, count = 0; tile < batch.end(); tile += count) {
    const Corner corner = corner_of(tile);
    count = std::min(batch.end() - tile, across_ - tile % across_);
    const int64_t pixels = std::min(count * tile_, g_.x.out - corner.x);
    const int64_t lines = std::min(tile_, g_.y.out - corner.y);
    const Rectangle part{(corner.image * g_.y.out + corner.y) * g_.x.out + corner.x, pixels, first, channels};
    sink_.write(part, lines, g_.x.out, [&](const Target& target, int64_t line_rows) {
      for (int64_t x = 0, own = tile; x < pixels; x += tile_, ++own)
        transform_output(batch, own, block,
                         {products + (own - batch.first) * columns, products_pitch, lines, std::min(tile_, pixels - x),
                          channels, part_of(target, x, 0), line_rows});
    });
  }
}

}  // namespace eaves::cpu
