// A 3x3 convolution by Winograd's method: tiles of the input are transformed, each position of a tile then has a matrix
// product of its own over the channels, and the products are transformed back. A batch of tiles goes through all three
// stages while it is in the cache.
#include "backends/cpu/operations/winograd.h"

#include <algorithm>

#include "backends/cpu/operations/geometry.h"
#include "backends/cpu/operations/infinities.h"
#include "backends/cpu/operations/sink.h"
#include "backends/cpu/scratch.h"
#include "base/math.h"

namespace eaves::cpu {
namespace {

/// Some tiles, and their inputs.
struct Batch : Share {
  float* transformed;  ///< As [position][tile][channel].
  bool* is_finite;
};

/// One run of a step.
class Convolution {
 public:
  Convolution(const Geometry& geometry, int64_t tile, const Call& call, const Sink& sink)
      : g_(geometry),
        tile_(tile),
        side_(tile + 2),
        across_(ceil_div(g_.x.out, tile)),
        down_(ceil_div(g_.y.out, tile)),
        pitch_(round_up(g_.in_channels, kMostLanes) + (g_.in_channels % 256 == 0 ? kMostLanes : 0)),
        transforms_(tile == 2 ? call.kernels.winograd2 : call.kernels.winograd4),
        call_(call),
        sink_(sink) {}

  int64_t tiles() const { return g_.images * down_ * across_; }
  int64_t positions() const { return side_ * side_; }
  int64_t blocks() const { return ceil_div(g_.out_channels, kWinogradBlock); }

  Batch batch_in(Scratch& scratch, Share tiles) const {
    const int64_t floats = positions() * position_pitch(tiles);
    float* const transformed = scratch.reserve(floats + tiles.count);
    return {tiles, transformed, reinterpret_cast<bool*>(transformed + floats)};
  }

  void transform_inputs(const Batch& batch, Share part) const {
    const FlushDenormals flushing;
    for (int64_t tile = part.first; tile < part.end(); ++tile)
      batch.is_finite[tile - batch.first] =
          transforms_.input({pixels_of(tile).data(), g_.in_channels, tile_ * g_.x.pitch,
                             batch.transformed + (tile - batch.first) * pitch_, position_pitch(batch)});
  }

  /// Computes one block of output channels.
  void finish(const Batch& batch, int64_t block) const {
    const FlushDenormals flushing;
    const int64_t first = block * kWinogradBlock;
    const int64_t channels = std::min(kWinogradBlock, g_.out_channels - first);
    const int64_t columns = round_up(channels, call_.kernels.lanes);
    const int64_t products_pitch = staggered(batch.count * columns);
    thread_local Scratch scratch;
    float* const products = scratch.reserve(positions() * products_pitch);
    const float* weights = call_.floats(1) + first * positions() * g_.in_channels;
    for (int64_t position = 0; position < positions(); ++position) {
      call_.kernels.multiply({.a = {batch.transformed + position * position_pitch(batch), pitch_},
                              .b = {weights, call_.kernels.panel * g_.in_channels},
                              .rows = batch.count,
                              .columns = columns,
                              .depth = g_.in_channels,
                              .out = {products + position * products_pitch, columns}});
      weights += round_up(channels, call_.kernels.panel) * g_.in_channels;
    }

    // Tiles side by side are written together, since an epilogue's program is dear to start.
    for (int64_t tile = batch.first, count = 0; tile < batch.end(); tile += count) {
      const Corner corner = corner_of(tile);
      count = std::min(batch.end() - tile, across_ - tile % across_);
      const int64_t pixels = std::min(count * tile_, g_.x.out - corner.x);
      const int64_t lines = std::min(tile_, g_.y.out - corner.y);
      const Rectangle part{(corner.image * g_.y.out + corner.y) * g_.x.out + corner.x, pixels, first, channels};
      sink_.write(part, lines, g_.x.out, [&](const Target& target, int64_t line_rows) {
        for (int64_t x = 0, own = tile - batch.first; x < pixels; x += tile_, ++own) {
          const WinogradOutput output{
              products + own * columns, products_pitch, lines, std::min(tile_, pixels - x), channels,
              part_of(target, x, 0),    line_rows};
          if (batch.is_finite[own])
            transforms_.output(output);
          else
            write_with_infinities(output, batch.first + own, block);
        }
      });
    }
  }

 private:
  using Pixels = std::array<const float*, (kLargestTile + 2) * (kLargestTile + 2)>;

  struct Corner {
    int64_t image, y, x;
  };

  Corner corner_of(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * tile_, tile % across_ * tile_};
  }
  int64_t position_pitch(Share batch) const { return staggered(batch.count * pitch_); }

  Pixels pixels_of(int64_t tile) const {
    const Corner corner = corner_of(tile);
    const float* const image = call_.floats(0) + corner.image * g_.image_pitch;
    const float* const zeros = zero_line(1, 0, g_.in_channels);
    Pixels pixels{};
    for (int64_t i = 0, y = corner.y - g_.y.pad; y < corner.y - g_.y.pad + side_; ++y)
      for (int64_t x = corner.x - g_.x.pad; x < corner.x - g_.x.pad + side_; ++x)
        pixels[i++] = y >= 0 && y < g_.y.in && x >= 0 && x < g_.x.in ? image + y * g_.y.pitch + x * g_.x.pitch : zeros;
    return pixels;
  }

  void write_with_infinities(const WinogradOutput& output, int64_t tile, int64_t block) const {
    std::array<float, kLargestTile * kLargestTile * kWinogradBlock> sums{};
    WinogradOutput bare = output;
    bare.out = {sums.data(), kWinogradBlock};
    bare.line_rows = tile_;
    transforms_.output(bare);
    const Pulls* const signs = reinterpret_cast<const Pulls*>(call_.inputs[2]) + block * g_.in_channels * 9;
    restore_infinities(pixels_of(tile).data(), g_.in_channels, signs, tile_, sums.data());
    for (int64_t y = 0; y < output.lines; ++y)
      call_.kernels.add_into(part_of(output.out, y * output.line_rows, 0),
                             {&sums[y * tile_ * kWinogradBlock], kWinogradBlock}, {}, output.pixels, output.channels);
  }

  const Geometry& g_;
  int64_t tile_, side_, across_, down_;
  int64_t pitch_;  ///< From one transformed tile to the next.
  const WinogradKernels& transforms_;
  const Call& call_;
  const Sink& sink_;
};

class Winograd final : public Operation {
 public:
  Winograd(const Step& step, const Kernels& kernels)
      : fields_(step.parameters.get<Shape>("convolution")),
        tile_(step.parameters.get<int64_t>("tile")),
        sink_(step, kernels) {}

  void run(const Call& call) override {
    const Geometry g = geometry_at(fields_, call.sizes);
    sink_.bind(call);
    const Convolution convolution(g, tile_, call, sink_);
    const int64_t tiles = convolution.tiles();
    const int64_t weights = convolution.positions() * g.in_channels * g.out_channels;
    const int64_t threads = std::min(thread_count(), tasks_for(2.0 * static_cast<double>(weights * tiles)));

    const int64_t batches = ceil_div(tiles, most_tiles_for(weights));
    const bool has_tiles_for_all =
        weights <= kSharedWeights ? tiles >= 2 * kTileRows * threads : batches >= 2 * threads;
    if (has_tiles_for_all || convolution.blocks() < threads)
      return run_apart(convolution, std::min(round_up(batches, threads), ceil_div(tiles, kTileRows)));
    const int64_t rounds = ceil_div(batches, threads);
    for (int64_t round = 0; round < rounds; ++round)
      run_together(convolution, Share::of(round, rounds, tiles), threads);
  }

 private:
  /// So many floats can be read by every thread, from the last cache.
  static constexpr int64_t kSharedWeights = 1 << 20;

  /// Each batch passes over all the weights, so the further away those are, the more tiles it needs.
  static int64_t most_tiles_for(int64_t weights) {
    if (weights <= 2 * kCachedFloats) return 2 * kTileRows;
    if (weights <= kSharedWeights) return 4 * kTileRows;
    return (weights <= 4 * kSharedWeights ? 9 : 18) * kTileRows;
  }

  /// Each thread takes whole batches.
  static void run_apart(const Convolution& convolution, int64_t batches) {
    run_tasks(batches, [&](int64_t task) {
      const Batch batch = convolution.batch_in(scratch(), Share::of(task, batches, convolution.tiles(), kTileRows));
      convolution.transform_inputs(batch, batch);
      for (int64_t block = 0; block < convolution.blocks(); ++block) convolution.finish(batch, block);
    });
  }

  /// The threads share a batch, and each reads only a part of the weights.
  static void run_together(const Convolution& convolution, Share tiles, int64_t threads) {
    const Batch batch = convolution.batch_in(scratch(), tiles);
    const int64_t parts = std::min(threads, batch.count);
    run_tasks(parts, [&](int64_t task) {
      const Share part = Share::of(task, parts, batch.count);
      convolution.transform_inputs(batch, {batch.first + part.first, part.count});
    });
    run_tasks(convolution.blocks(), [&](int64_t block) { convolution.finish(batch, block); });
  }

  static Scratch& scratch() {
    thread_local Scratch transformed;
    return transformed;
  }

  const Shape& fields_;
  int64_t tile_;
  Sink sink_;
};

}  // namespace

std::unique_ptr<Operation> winograd_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<Winograd>(step, kernels);
}

}  // namespace eaves::cpu
