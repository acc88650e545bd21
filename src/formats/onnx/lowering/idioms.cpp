#include "formats/onnx/lowering/idioms.h"

#include <algorithm>

#include "formats/onnx/lowering/call.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

Results map_reals(const Call& call, const std::function<Expr(const Expr&)>& formula) {
  Value* input = call.inputs().front();
  require(is_float(input->dtype()), "its input must be floating-point, not {}", to_string(input->dtype()));
  return {ops::map(call.graph(), [&](const Expr& x) { return cast(x.dtype(), formula(widened(x))); }, input)};
}

}  // namespace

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
    Value* first = call.inputs()[0];
    return {ops::map(call.graph(), formula, first, aligned_by_axis(call, call.inputs()[1], first->rank()))};
  };
}

Value* aligned_by_axis(const Call& call, Value* second, int rank) {
  if (!call.flag("broadcast") || !call.has("axis")) return second;
  const int64_t trailing = std::max<int64_t>(rank - call.axis("axis", rank) - second->rank(), 0);
  return reshaped(call.graph(), second, joined({second->shape(), Shape(trailing, 1)}));
}

}  // namespace eaves::onnx
