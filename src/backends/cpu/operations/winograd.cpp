// A 3x3 convolution by Winograd's method: tiles of the input are transformed, each position of a tile then has a matrix
// product of its own over the channels, and the products are transformed back. A batch of tiles goes through all three
// stages while it is in the cache.
#include "backends/cpu/operations/winograd.h"

#include <algorithm>

#include "backends/cpu/operations/geometry.h"
#include "backends/cpu/operations/sink.h"
#include "backends/cpu/scratch.h"
#include "base/math.h"

namespace eaves::cpu {
namespace {

/// One run of a step.
class Convolution {
 public:
  Convolution(const Geometry& geometry, int64_t tile, const Call& call, const Sink& sink, const float* zeros)
      : g_(geometry),
        tile_(tile),
        side_(tile + 2),
        across_(ceil_div(g_.x.out, tile)),
        down_(ceil_div(g_.y.out, tile)),
        pitch_(round_up(g_.in_channels, kMostLanes) + (g_.in_channels % 256 == 0 ? kMostLanes : 0)),
        transforms_(tile == 2 ? call.kernels.winograd2 : call.kernels.winograd4),
        call_(call),
        sink_(sink),
        zeros_(zeros) {}

  int64_t tiles() const { return g_.images * down_ * across_; }
  int64_t positions() const { return side_ * side_; }
  int64_t blocks() const { return ceil_div(g_.out_channels, kWinogradBlock); }
  /// The floats that a batch of transformed tiles takes, as [position][tile][channel].
  int64_t floats_for(Share batch) const { return positions() * position_pitch(batch); }

  void transform_inputs(Share batch, Share part, float* transformed) const {
    const FlushDenormals flushing;
    const auto* input = call_.floats(0);
    std::array<const float*, 36> pixels{};
    for (int64_t tile = part.first; tile < part.end(); ++tile) {
      const Corner corner = corner_of(tile);
      for (int64_t i = 0, y = corner.y - g_.y.pad; y < corner.y - g_.y.pad + side_; ++y)
        for (int64_t x = corner.x - g_.x.pad; x < corner.x - g_.x.pad + side_; ++x)
          pixels[i++] = y >= 0 && y < g_.y.in && x >= 0 && x < g_.x.in
                            ? input + corner.image * g_.image_pitch + y * g_.y.pitch + x * g_.x.pitch
                            : zeros_;
      transforms_.input({pixels.data(), g_.in_channels, tile_ * g_.x.pitch, transformed + (tile - batch.first) * pitch_,
                         position_pitch(batch)});
    }
  }

  /// Computes one block of output channels.
  void finish(Share batch, int64_t block, const float* transformed) const {
    const int64_t first = block * kWinogradBlock;
    const int64_t channels = std::min(kWinogradBlock, g_.out_channels - first);
    const int64_t columns = round_up(channels, call_.kernels.lanes);
    const int64_t products_pitch = staggered(batch.count * columns);
    thread_local Scratch scratch;
    float* const products = scratch.reserve(positions() * products_pitch);
    {
      const FlushDenormals flushing;
      const float* weights = call_.floats(1) + first * positions() * g_.in_channels;
      for (int64_t position = 0; position < positions(); ++position) {
        call_.kernels.multiply({transformed + position * position_pitch(batch),
                                pitch_,
                                weights,
                                batch.count,
                                columns,
                                g_.in_channels,
                                {products + position * products_pitch, columns}});
        weights += round_up(channels, call_.kernels.panel) * g_.in_channels;
      }
    }

    // Tiles side by side are written together, since an epilogue's program is dear to start.
    for (int64_t tile = batch.first, count = 0; tile < batch.end(); tile += count) {
      const Corner corner = corner_of(tile);
      count = std::min(batch.end() - tile, across_ - tile % across_);
      const int64_t pixels = std::min(count * tile_, g_.x.out - corner.x);
      const int64_t lines = std::min(tile_, g_.y.out - corner.y);
      const Rectangle part{(corner.image * g_.y.out + corner.y) * g_.x.out + corner.x, pixels, first, channels};
      sink_.write(part, lines, g_.x.out, [&](const Target& target, int64_t line_rows) {
        const float* from = products + (tile - batch.first) * columns;
        for (int64_t x = 0; x < pixels; x += tile_, from += columns)
          transforms_.output(
              {from, products_pitch, lines, std::min(tile_, pixels - x), channels, part_of(target, x, 0), line_rows});
      });
    }
  }

 private:
  struct Corner {
    int64_t image, y, x;
  };

  Corner corner_of(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * tile_, tile % across_ * tile_};
  }
  int64_t position_pitch(Share batch) const { return staggered(batch.count * pitch_); }

  const Geometry& g_;
  int64_t tile_, side_, across_, down_;
  int64_t pitch_;  ///< From one transformed tile to the next.
  const WinogradKernels& transforms_;
  const Call& call_;
  const Sink& sink_;
  const float* zeros_;
};

class Winograd final : public Operation {
 public:
  Winograd(const Step& step, const Kernels& kernels)
      : fields_(step.parameters.get<Shape>("convolution")),
        tile_(step.parameters.get<int64_t>("tile")),
        sink_(step, kernels),
        zeros_(step.inputs[0].shape[1].value()) {}

  void run(const Call& call) override {
    const Geometry g = geometry_at(fields_, call.sizes);
    sink_.bind(call);
    const Convolution convolution(g, tile_, call, sink_, zeros_.data());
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
      const Share batch = Share::of(task, batches, convolution.tiles(), kTileRows);
      float* const transformed = scratch().reserve(convolution.floats_for(batch));
      convolution.transform_inputs(batch, batch, transformed);
      for (int64_t block = 0; block < convolution.blocks(); ++block) convolution.finish(batch, block, transformed);
    });
  }

  /// The threads share a batch, and each reads only a part of the weights.
  static void run_together(const Convolution& convolution, Share batch, int64_t threads) {
    float* const transformed = scratch().reserve(convolution.floats_for(batch));
    const int64_t parts = std::min(threads, batch.count);
    run_tasks(parts, [&](int64_t task) {
      const Share part = Share::of(task, parts, batch.count);
      convolution.transform_inputs(batch, {batch.first + part.first, part.count}, transformed);
    });
    run_tasks(convolution.blocks(), [&](int64_t block) { convolution.finish(batch, block, transformed); });
  }

  static Scratch& scratch() {
    thread_local Scratch transformed;
    return transformed;
  }

  const Shape& fields_;
  int64_t tile_;
  Sink sink_;
  std::vector<float> zeros_;
};

}  // namespace

std::unique_ptr<Operation> winograd_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<Winograd>(step, kernels);
}

}  // namespace eaves::cpu
