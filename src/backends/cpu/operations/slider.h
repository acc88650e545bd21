#pragma once

#include "backends/cpu/operations/geometry.h"
#include "backends/cpu/operations/operation.h"

namespace eaves::cpu {

/// A depthwise convolution or a pool.
class Slider {
 public:
  /// The channels of an image that are to be read: line y is at `first` + y % `period` * `pitch`.
  struct Lines {
    const float* first;
    int64_t period, pitch, pixel_pitch;
    bool is_ring = false;  ///< Just computed, and so in the cache.
  };

  /// A part of an image's outputs.
  struct Block {
    Share lines, pixels, channels;
  };

  Slider(const Step& step, const Kernels& kernels);

  /// Starts a run.
  const Geometry& bind(const Call& call);

  /// What a run costs, in the operations of a product.
  double operations() const;

  /// An image of the input at `data`.
  Lines image_of(const float* data, int64_t image) const {
    return {data + image * g_.image_pitch, g_.y.in, g_.y.pitch, g_.x.pitch};
  }

  /// The target starts at the block's corner, and has `line_rows` from one line to the next.
  void compute(const Lines& input, const Block& block, const Target& target, int64_t line_rows) const;

 private:
  WindowLine line_of(const Lines& input, const Block& block, const Target& target) const;
  void compute_at_once(const Lines& input, const Block& block, const Target& target, int64_t line_rows) const;
  void compute_line(const Lines& input, int64_t y, WindowLine line) const;

  const Shape& fields_;
  int64_t weights_slot_;
  const Kernels& kernels_;
  void (*kernel_)(const WindowLine&);
  Geometry g_{};
  const float* weights_ = nullptr;
};

}  // namespace eaves::cpu
