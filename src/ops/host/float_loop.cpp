#include "ops/host/float_loop.h"

#include "base/elements.h"
#include "ops/checks.h"
#include "ops/quantization.h"

namespace eaves::ops {
namespace {

Tensor widened(const Tensor& tensor) {
  if (tensor.dtype() == DType::Float32) return tensor.aligned();
  Tensor wide(DType::Float32, tensor.shape());
  read_floats(tensor, 0, std::span(wide.mutable_data<float>(), wide.element_count()));
  return wide;
}

Tensor narrowed(const Tensor& wide, DType dtype) {
  if (dtype == wide.dtype()) return wide;
  Tensor narrow(dtype, wide.shape());
  std::byte* const out = narrow.mutable_data();
  for (int64_t i = 0, count = wide.element_count(); i < count; ++i) write_real(dtype, out, i, wide.data<float>()[i]);
  return narrow;
}

}  // namespace

Tensor run_float_loop(FloatLoop loop, const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  const DType dtype = node.output()->dtype();
  const DType working = accumulator_of(dtype);
  if (working != DType::Float32 && !is_eight_bit(node)) return interpret(node, inputs, sizes);
  std::vector<Tensor> floats;
  for (const Tensor& input : inputs) floats.push_back(widened(input));
  Tensor result(working, evaluate(node.output()->shape(), sizes));
  if (result.element_count() != 0) loop(node, floats, sizes, result);
  return narrowed(result, dtype);
}

}  // namespace eaves::ops
