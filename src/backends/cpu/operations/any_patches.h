#pragma once

#include "backends/cpu/operations/operand.h"
#include "backends/cpu/operations/operation.h"

namespace eaves::cpu {

/// The input of a convolution of any rank, or of a transposed one, as a product's A. Each output pixel's row is the
/// inputs under its window, as [tap][channel], with zeros where a tap meets none.
class AnyPatches {
 public:
  explicit AnyPatches(const Step& step);

  /// Starts a run. The call must outlive it.
  void bind(const Call& call);
  int64_t pixels() const { return pixels_; }

  /// Copies out the rows of some output pixels, for some of the input's channels.
  void copy(Share pixels, Share channels, float* to, int64_t pitch) const;

 private:
  /// The outputs that one tap serves along an axis, and the inputs that it reads for them.
  struct Reach {
    int64_t count;
    int64_t first_output, output_step;
    int64_t first_input, input_step;
  };
  struct Axis {
    int64_t in, out, filter, stride, dilation, pad, pitch;
  };

  Reach reach_of(const Axis& axis, int64_t tap, Share outputs) const;
  /// Where the line of the input starts that a line of outputs reads, for one tap of all axes but the last.
  std::optional<int64_t> line_under(int64_t line, int64_t tap) const;
  void copy_run(int64_t line, Share run, Share channels, float* to, int64_t pitch) const;

  const View& input_;
  const Shape& output_shape_;
  const Shape& pads_;
  bool is_transposed_;
  std::vector<Axis> axes_;
  int64_t line_taps_ = 1;

  const Call* call_ = nullptr;
  int64_t pixels_ = 0, image_pitch_ = 0, channel_pitch_ = 0;
};

}  // namespace eaves::cpu
