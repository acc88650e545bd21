// A layer's weights and bias on their way into the forms that kernels read.
#pragma once

#include "backends/cuda/tactics/layer.h"
#include "base/half.h"

namespace eaves::cuda {

/// The weights of a layer, whatever order and type its node keeps them in.
class Filters {
 public:
  explicit Filters(const Layer& layer);

  /// `in` counts all the input's channels. It is 0 outside the filter's group, and past any end.
  float weight(int64_t out, int64_t tap, int64_t in) const {
    const int64_t within = in - out / outs_in_group_ * ins_in_group_;
    if (out >= outs_ || tap >= taps_ || within < 0 || within >= ins_in_group_) return 0;
    return weights_.data<float>()[out * out_stride_ + within * in_stride_ + tap];
  }

  /// The same for the channels from `first_in` on, only faster.
  void weights(int64_t out, int64_t tap, int64_t first_in, std::span<float> into) const;

  float bias(int64_t out) const { return out < std::ssize(bias_) ? bias_[out] : 0; }

 private:
  Tensor weights_;
  std::vector<float> bias_;
  int64_t outs_, taps_, outs_in_group_, ins_in_group_, out_stride_, in_stride_;
};

/// Rounds floats as a multiplication takes them, and stores them in operand_bytes() each.
void store_operands(std::span<const float> values, Multiply multiply, std::byte* to);

/// The channel that a column of a tensor core's result must hold for each thread's columns to be runs of adjacent
/// channels. See kernels/sums.cuh.
constexpr int64_t channel_in_column(int64_t column, int64_t run) {
  const int64_t within = column % (4 * run);
  return column - within + within % 8 / 2 * run + within / 8 * 2 + within % 2;
}

/// Something packed from the layers' constants. `format` must spell out all else that `pack` depends on.
PackedConstant packed_from(std::span<const Layer> layers, std::string format, std::function<Tensor()> pack);

/// Adds the field `weights`. `format` must spell out all that `pack` depends on, besides the layer's constants.
void add_weights(KernelWriter& writer, const Layer& layer, DType dtype, std::string_view format,
                 std::function<Tensor(const Filters&)> pack);

/// The weights as [filter][tap][channel], rounded for `multiply`.
Tensor pack_by_filter(const Layer& layer, Multiply multiply, const Filters& filters);

/// Has expressions load the weights in that form.
void store_weights_by_filter(KernelWriter& writer, const Layer& layer, Multiply multiply);

/// Adds the field `bias`, as `count` floats that end in zeros.
void add_bias(KernelWriter& writer, const Layer& layer, int64_t count);

}  // namespace eaves::cuda
