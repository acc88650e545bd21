#pragma once

#include "backends/cpu/operations/geometry.h"
#include "backends/cpu/operations/operand.h"
#include "backends/cpu/operations/operation.h"

namespace eaves::cpu {

/// A convolution's input as a product's A: each output pixel's row is the inputs under its window, as [tap][channel].
class Patches {
 public:
  /// Those of the group of channels that starts at `input`.
  Patches(const Geometry& geometry, DType dtype, const std::byte* input, const Kernels& kernels);

  /// False where the input already is A, as it mostly is under a 1x1 filter.
  bool needs_copies() const { return needs_copies_; }
  int64_t depth() const { return g_.y.filter * g_.x.filter * channels_; }
  int64_t pitch() const { return pitch_; }

  /// The rows of some pixels, valid until this thread asks for others.
  const float* rows(Share pixels) const;

 private:
  void copy_line(int64_t line, Share run, float* to) const;
  void copy_taps(int64_t start, Share run, Share taps, float* to) const;
  void clear(float* to, int64_t pixels, int64_t taps) const;

  const Geometry& g_;
  Operand input_;
  const Kernels& kernels_;
  int64_t channels_;
  bool needs_copies_;
  int64_t pitch_;
};

}  // namespace eaves::cpu
