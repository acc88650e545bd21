#pragma once

#include "backends/cpu/operations/geometry.h"
#include "backends/cpu/operations/operand.h"
#include "backends/cpu/operations/operation.h"

namespace eaves::cpu {

/// A convolution's input as a product's A: each output pixel's row is the inputs under its window, as [y][x][channel].
/// From planes it is [x][y][channel], so that the rows of a line can overlap.
class Patches {
 public:
  /// Those of one group of channels.
  Patches(const Geometry& geometry, DType dtype, const std::byte* input, int64_t group, const Kernels& kernels);

  /// False where the input already is A, as it mostly is under a 1x1 filter.
  bool needs_copies() const { return needs_copies_; }
  bool copies_whole_patches() const { return needs_copies_ && g_.is_planar == 0; }
  int64_t depth() const { return g_.y.filter * g_.x.filter * channels_; }

  /// Calls `use(run, rows)` for runs that make up `pixels`. The rows are valid during that call.
  template <class Use>
  void for_each_run(Share pixels, const Use& use) const {
    if (g_.is_planar == 0) return use(pixels, rows(pixels));
    for_each_line(pixels, g_.x.out, [&](int64_t line, Share run) {
      use(Share{line * g_.x.out + run.first, run.count}, interleaved(line, run));
    });
  }

  /// Where the rows of these pixels lie, if they need no copies.
  Upcoming upcoming(Share pixels) const;

 private:
  Matrix rows(Share pixels) const;
  Matrix interleaved(int64_t line, Share run) const;
  void copy_line(int64_t line, Share run, float* to) const;
  void copy_taps(int64_t start, Share run, Share taps, float* to) const;
  void clear(float* to, int64_t pixels, int64_t taps) const;

  const Geometry& g_;
  int64_t channels_;
  Operand input_;
  const Kernels& kernels_;
  bool needs_copies_;
  int64_t pitch_;
};

}  // namespace eaves::cpu
