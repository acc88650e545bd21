#pragma once

#include "backends/cpu/operations/geometry.h"
#include "backends/cpu/operations/operation.h"

namespace eaves::cpu {

/// A depthwise convolution or a pool, a line of outputs at a time.
class Slider {
 public:
  /// The lines of an image: line y is at `first` + y % `period` * Geometry::y.pitch.
  struct Lines {
    const float* first;
    int64_t period;
  };

  Slider(const Step& step, const Kernels& kernels);

  /// Starts a run.
  const Geometry& bind(const Call& call);

  /// What a run costs, in the operations of a product.
  double operations() const;

  /// Computes some pixels of output line `y`.
  void compute(Lines input, int64_t y, Share pixels, const Target& target) const;

 private:
  const Shape& fields_;
  int64_t weights_slot_;
  void (*kernel_)(const WindowLine&);
  Geometry g_{};
  const float* weights_ = nullptr;
  std::vector<float> zeros_;
};

}  // namespace eaves::cpu
