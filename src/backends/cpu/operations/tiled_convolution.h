#pragma once

#include "backends/cpu/operations/geometry.h"
#include "backends/cpu/operations/sink.h"
#include "backends/cpu/operations/winograd.h"
#include "backends/cpu/scratch.h"

namespace eaves::cpu {

/// One run of a 3x3 convolution by Winograd's method: tiles of the input are transformed, each position of a tile then
/// has a matrix product of its own over the channels, and the products are transformed back. A batch of tiles goes
/// through all three stages while it is in the cache.
///
/// This shares out the work. The arithmetic is a subclass's, and `float` stands for any 32 bits of it.
class TiledConvolution {
 public:
  virtual ~TiledConvolution() = default;

  void run() const;

 protected:
  /// Some tiles, and their inputs.
  struct Batch : Share {
    float* transformed;  ///< As [position][tile][channel].
    int64_t pitch, position_pitch;
    bool* is_finite;
  };

  template <class T>
  using Pixels = std::array<const T*, (kLargestTile + 2) * (kLargestTile + 2)>;

  /// A transformed pixel takes `depth` floats.
  TiledConvolution(const Geometry& geometry, int64_t tile, int64_t depth, int64_t panel, const Call& call,
                   const Sink& sink);

  virtual void transform_input(const Batch& batch, int64_t tile) const = 0;
  /// One position's product. Its `next` and all but the place of its `out` are left at their defaults.
  virtual void multiply(const Product& product) const = 0;
  virtual void transform_output(const Batch& batch, int64_t tile, int64_t block,
                                const WinogradOutput& output) const = 0;

  /// `padding` stands for the pixels outside the image.
  template <class T>
  Pixels<T> pixels_of(int64_t tile, const T* padding) const {
    const Corner corner = corner_of(tile);
    const T* const image = reinterpret_cast<const T*>(call_.inputs[0]) + corner.image * g_.image_pitch;
    Pixels<T> pixels{};
    for (int64_t i = 0, y = corner.y - g_.y.pad; y < corner.y - g_.y.pad + side_; ++y)
      for (int64_t x = corner.x - g_.x.pad; x < corner.x - g_.x.pad + side_; ++x)
        pixels[i++] =
            y >= 0 && y < g_.y.in && x >= 0 && x < g_.x.in ? image + y * g_.y.pitch + x * g_.x.pitch : padding;
    return pixels;
  }

  const Geometry& g_;
  const int64_t tile_;
  const Call& call_;

 private:
  struct Corner {
    int64_t image, y, x;
  };

  Corner corner_of(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * tile_, tile % across_ * tile_};
  }
  int64_t tiles() const { return g_.images * down_ * across_; }
  int64_t positions() const { return side_ * side_; }
  int64_t blocks() const { return ceil_div(g_.out_channels, kWinogradBlock); }

  void run_apart(int64_t batches) const;
  void run_together(Share tiles, int64_t threads) const;
  Batch batch_of(Share tiles) const;
  void transform_inputs(const Batch& batch, Share part) const;
  void finish(const Batch& batch, int64_t block) const;

  int64_t side_, across_, down_;
  int64_t depth_, panel_;
  const Sink& sink_;
};

/// The operation whose runs are such convolutions.
template <std::derived_from<TiledConvolution> Convolution>
class TiledOperation final : public Operation {
 public:
  TiledOperation(const Step& step, const Kernels& kernels) : step_(step), sink_(step, kernels) {}

  void run(const Call& call) override {
    const Geometry geometry = geometry_at(fields_, call.sizes);
    sink_.bind(call);
    Convolution(geometry, tile_, step_, call, sink_).run();
  }

 private:
  const Step& step_;
  const Shape& fields_ = step_.parameters.get<Shape>("convolution");
  int64_t tile_ = step_.parameters.get<int64_t>("tile");
  Sink sink_;
};

}  // namespace eaves::cpu
