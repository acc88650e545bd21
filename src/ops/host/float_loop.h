// Lets one loop over float32 serve a primitive in all types.
#pragma once

#include "ops/host/interpreter.h"

namespace eaves::ops {

/// Fills `result`, which is not empty. All its tensors are aligned, and float32 but for an 8-bit layer's sums.
using FloatLoop = void (*)(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes, Tensor& result);

/// Widens 16-bit floats for `loop`, and leaves the types that float32 cannot hold to the node's expression.
Tensor run_float_loop(FloatLoop loop, const Node& node, std::span<const Tensor> inputs, const Bindings& sizes);

/// The same as a Primitive::evaluate.
template <FloatLoop Loop>
std::vector<Tensor> with_float_loop(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  return {run_float_loop(Loop, node, inputs, sizes)};
}

/// Stores a contraction's sums, which a double holds exactly even where they are Int32.
class SumWriter {
 public:
  explicit SumWriter(Tensor& result) : data_(result.mutable_data()), are_integers_(result.dtype() == DType::Int32) {}

  void write(int64_t position, double sum) const {
    if (are_integers_)
      static_cast<int32_t*>(data_)[position] = static_cast<int32_t>(static_cast<int64_t>(sum));
    else
      static_cast<float*>(data_)[position] = static_cast<float>(sum);
  }

 private:
  void* data_;
  bool are_integers_;
};

/// An element of a contraction's bias, or 0 if it has none.
inline double bias_at(std::span<const Tensor> inputs, int64_t channel) {
  return inputs.size() > 2 ? inputs[2].data<float>()[channel] : 0;
}

}  // namespace eaves::ops
