#include "formats/onnx/lowering/idioms.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "formats/onnx/lowering/call.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

Results map_reals(const Call& call, const std::function<Expr(const Expr&)>& formula) {
  Value* input = call.inputs().front();
  require(is_float(input->dtype()), "its input must be floating-point, not {}", to_string(input->dtype()));
  return {ops::map(call.graph(), [&](const Expr& x) { return cast(x.dtype(), formula(widened(x))); }, input)};
}

}  // namespace

Dims axis_range(int64_t first, int64_t end) {
  Dims axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value* scalar_of(Graph& graph, const Expr& value) {
  if (!value.is_constant()) return ops::sizes(graph, value.dtype(), {}, {value});
  return graph.add_constant(is_float(value.dtype()) ? tensor_of_reals(value.dtype(), {}, {&value->real, 1})
                                                    : tensor_of_integers(value.dtype(), {}, {&value->integer, 1}));
}

Value* reshaped(Graph& graph, Value* input, Shape shape) {
  return shape == input->shape() ? input : ops::reshape(graph, input, std::move(shape));
}

Value* converted(Graph& graph, Value* input, DType dtype) {
  return dtype == input->dtype() ? input : ops::map(graph, [&](const Expr& x) { return cast(dtype, x); }, input);
}

Value* without_axes(Graph& graph, Value* input, const Dims& axes) {
  Shape shape;
  for (int axis = 0; axis < input->rank(); ++axis)
    if (std::ranges::find(axes, axis) == axes.end()) shape.push_back(input->shape()[axis]);
  return reshaped(graph, input, std::move(shape));
}

DType working_type(DType dtype) { return is_float(dtype) && bit_width(dtype) < 32 ? DType::Float32 : dtype; }

Value* widened(Graph& graph, Value* input) { return converted(graph, input, working_type(input->dtype())); }

Expr widened(const Expr& element) { return cast(working_type(element.dtype()), element); }

bool broadcasts_to(const Shape& shape, const Shape& target) {
  const auto fits = [](const Expr& size, const Expr& wanted) { return size == 1 || !differ(size, wanted); };
  return shape.size() <= target.size() && std::equal(shape.rbegin(), shape.rend(), target.rbegin(), fits);
}

Lowering each_element(Expr (*formula)(const Expr&)) {
  return [formula](const Call& call) -> Results { return {ops::map(call.graph(), formula, call.inputs().front())}; };
}

Lowering each_real(Expr (*formula)(const Expr&)) {
  return [formula](const Call& call) { return map_reals(call, formula); };
}

Lowering each_real(Expr (*formula)(const Expr&, const Call&)) {
  return [formula](const Call& call) { return map_reals(call, [&](const Expr& x) { return formula(x, call); }); };
}

Lowering each_pair(Expr (*formula)(const Expr&, const Expr&)) {
  return [formula](const Call& call) -> Results {
    require_one_type(call.inputs());
    return {ops::map(call.graph(), formula, call.inputs()[0], call.inputs()[1])};
  };
}

void require_one_type(std::span<Value* const> inputs) {
  for (const Value* input : inputs) {
    if (input == nullptr || input->dtype() == inputs.front()->dtype()) continue;
    fail(ErrorKind::BadInput, "its inputs must have one type, not {} and {}; insert a Cast",
         to_string(inputs.front()->dtype()), to_string(input->dtype()));
  }
}

}  // namespace eaves::onnx
