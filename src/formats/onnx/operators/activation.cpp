#include <cmath>
#include <numbers>

#include "formats/common/formulas.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace eaves::onnx {
namespace {

using formulas::softplus;
using formulas::softsign;

Expr relu(const Expr& x) { return max(x, 0); }
Expr sigmoid(const Expr& x) { return unary(Op::Sigmoid, x); }
Expr mish(const Expr& x) { return x * unary(Op::Tanh, softplus(x)); }
Expr hard_swish(const Expr& x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }

Expr swish(const Expr& x, const Call& call) { return x * sigmoid(x * call.real("alpha")); }
Expr hard_sigmoid(const Expr& x, const Call& call) { return clamp(x * call.real("alpha") + call.real("beta"), 0, 1); }
Expr leaky_relu(const Expr& x, const Call& call) { return formulas::leaky_relu(x, call.real("alpha")); }
Expr thresholded_relu(const Expr& x, const Call& call) { return select(less(call.real("alpha"), x), x, 0); }
Expr elu(const Expr& x, const Call& call) { return formulas::elu(x, call.real("alpha")); }
Expr selu(const Expr& x, const Call& call) { return elu(x, call) * call.real("gamma"); }

Expr celu(const Expr& x, const Call& call) {
  const double alpha = call.real("alpha");
  return max(x, 0) + min(unary(Op::Expm1, x / alpha) * alpha, 0);
}

Expr exact_gelu(const Expr& x) { return x * 0.5 * (1 + unary(Op::Erf, x * (std::numbers::sqrt2 / 2))); }

Expr tanh_gelu(const Expr& x) {
  return x * 0.5 * (1 + unary(Op::Tanh, (x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)));
}

Expr gelu(const Expr& x, const Call& call) {
  return call.choice("approximate", {"none", "tanh"}) == "none" ? exact_gelu(x) : tanh_gelu(x);
}

template <Expr (*kActivation)(const Expr&)>
Results lower_biased(const Call& call) {
  Value* input = sum(call.graph(), call.floats("X"), call.input("bias"));
  return {ops::map(call.graph(), [](const Expr& x) { return cast(x.dtype(), kActivation(widened(x))); }, input)};
}

template <Expr (*kActivation)(const Expr&, const Call&)>
Results lower_gated(const Call& call) {
  const auto gate = [&](const Expr& a, const Expr& b) {
    return cast(a.dtype(), kActivation(widened(a), call) * widened(b));
  };
  return {ops::map(call.graph(), gate, call.floats("A"), call.shaped("B", call.input("A")->shape()))};
}

/// Before opset 7, a vector of slopes lies along the channels.
template <bool kPerChannel>
Results lower_prelu(const Call& call) {
  Value* input = call.input("X");
  Value* slope = call.input("slope");
  if (kPerChannel && slope->rank() == 1 && input->rank() > 1) slope = along(call.graph(), slope, 1, input->rank());
  require_one_type(call.inputs());
  require(broadcasts_to(slope->shape(), input->shape()), "its slope {} does not broadcast to its input {}",
          to_string(slope->shape()), to_string(input->shape()));
  return {
      ops::map(call.graph(), [](const Expr& x, const Expr& a) { return select(less(x, 0), x * a, x); }, input, slope)};
}

Results lower_shrink(const Call& call) {
  const auto shrink = [&](const Expr& element) {
    const Expr x = is_float(element.dtype()) ? widened(element) : cast(DType::Float64, element);
    const double limit = call.real("lambd");
    const double bias = call.real("bias");
    return cast(element.dtype(), select(less(x, -limit), x + bias, select(less(limit, x), x - bias, 0)));
  };
  return {ops::map(call.graph(), shrink, call.input("input"))};
}

Results lower_clip_by_attributes(const Call& call) {
  const auto clip = [&](const Expr& x) { return clamp(x, call.real("min"), call.real("max")); };
  return {ops::map(call.graph(), clip, call.floats("input"))};
}

/// The upper bound is applied last, so it wins where the bounds cross.
Results lower_clip(const Call& call) {
  require_one_type(call.inputs());
  std::vector<Value*> operands = {call.input("input")};
  Expr clipped = Expr::argument(0, operands.front()->dtype());
  for (const auto& [name, op] : {std::pair("min", Op::Max), std::pair("max", Op::Min)}) {
    Value* bound = call.scalar(name);
    if (bound == nullptr) continue;
    clipped = binary(op, clipped, Expr::argument(static_cast<int>(operands.size()), bound->dtype()));
    operands.push_back(bound);
  }
  return {operands.size() == 1 ? operands.front() : ops::elementwise(call.graph(), operands, clipped)};
}

using AlongAxis = Value* (*)(Graph& graph, Value* input, int64_t axis);

template <bool kLogarithm>
Value* softmax(Graph& graph, Value* input, int64_t axis) {
  return ops::softmax(graph, input, axis, kLogarithm);
}

Value* hardmax(Graph& graph, Value* input, int64_t axis) {
  Value* winner = ops::arg_reduce(graph, input, ops::Reduction::Max, axis, false);
  Value* position = ops::generate(graph, input->shape(), Expr::argument(static_cast<int>(axis), DType::Int64));
  const auto one_hot = [&](const Expr& a, const Expr& b) { return cast(input->dtype(), equal(a, b)); };
  return ops::map(graph, one_hot, position, winner);
}

Lowering along_axis(AlongAxis operation) {
  return [operation](const Call& call) -> Results {
    Value* input = call.floats("input");
    return {operation(call.graph(), input, call.axis("axis", input->rank()))};
  };
}

/// Before opset 13, these operators treat all axes from "axis" on as one.
Lowering along_trailing_axes(AlongAxis operation) {
  return [operation](const Call& call) -> Results {
    Value* input = call.floats("input");
    const int64_t axis = call.axis("axis", input->rank());
    const Shape rows = joined({part(input->shape(), 0, axis), {product(part(input->shape(), axis))}});
    Value* result = operation(call.graph(), reshaped(call.graph(), input, rows), axis);
    return {reshaped(call.graph(), result, input->shape())};
  };
}

}  // namespace

std::vector<Operator> activation_operators() {
  return {
      {"Celu", 12, "X", "alpha=1", each_real(celu)},
      {"Clip", 6, "input", "min=-3.4028235e38 max=3.4028235e38", lower_clip_by_attributes},
      {"Clip", 11, "input min? max?", "", lower_clip},
      {"Elu", 6, "X", "alpha=1", each_real(elu)},
      {"GeGLU", 29, "A B", "approximate=none", lower_gated<gelu>},
      {"Gelu", 20, "X", "approximate=none", each_real(gelu)},
      {"HardSigmoid", 6, "X", "alpha=0.2 beta=0.5", each_real(hard_sigmoid)},
      {"HardSwish", 14, "X", "", each_real(hard_swish)},
      {"Hardmax", 1, "input", "axis=1", along_trailing_axes(hardmax)},
      {"Hardmax", 13, "input", "axis=-1", along_axis(hardmax)},
      {"LeakyRelu", 6, "X", "alpha=0.01", each_real(leaky_relu)},
      {"LogSoftmax", 1, "input", "axis=1", along_trailing_axes(softmax<true>)},
      {"LogSoftmax", 13, "input", "axis=-1", along_axis(softmax<true>)},
      {"Mish", 18, "X", "", each_real(mish)},
      {"PRelu", 6, "X slope", "", lower_prelu<true>},
      {"PRelu", 7, "X slope", "", lower_prelu<false>},
      {"Relu", 6, "X", "", each_element(relu)},
      {"Selu", 6, "X", "alpha=1.67326319217681884765625 gamma=1.05070102214813232421875", each_real(selu)},
      {"Shrink", 9, "input", "bias=0 lambd=0.5", lower_shrink},
      {"Sigmoid", 6, "X", "", each_element(sigmoid)},
      {"Softmax", 1, "input", "axis=1", along_trailing_axes(softmax<false>)},
      {"Softmax", 13, "input", "axis=-1", along_axis(softmax<false>)},
      {"Softplus", 1, "X", "", each_real(softplus)},
      {"Softsign", 1, "input", "", each_real(softsign)},
      {"SwiGLU", 28, "A B", "alpha=1", lower_gated<swish>},
      {"Swish", 24, "X", "alpha=1", each_real(swish)},
      {"ThresholdedRelu", 1, "X", "alpha=1", each_real(thresholded_relu)},
      {"com.microsoft.BiasGelu", 1, "X bias", "", lower_biased<exact_gelu>},
      {"com.microsoft.FastGelu", 1, "X bias?", "", lower_biased<tanh_gelu>},
      {"com.microsoft.Gelu", 1, "X", "", each_real(exact_gelu)},
      {"com.microsoft.QuickGelu", 1, "X", "alpha=1.702", each_real(swish)},
  };
}

}  // namespace eaves::onnx
