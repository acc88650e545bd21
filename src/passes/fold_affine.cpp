#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "ops/elementwise.h"
#include "ops/evaluator.h"
#include "ops/matmul.h"
#include "ops/quantization.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// slope * x + intercept, where both are Float64 expressions of the other Arguments.
struct Affine {
  Expr slope;
  Expr intercept;
};

bool reads(const Expr& expr, const Expr& x) {
  bool found = false;
  visit(expr, [&](const Expr& part) { found |= part == x; });
  return found;
}

std::optional<Affine> as_affine(const Expr& expr, const Expr& x) {
  if (expr == x) return Affine{1.0, 0.0};
  if (!reads(expr, x)) return Affine{0.0, cast(DType::Float64, expr)};
  const Op op = expr.op();
  if (op != Op::Neg && op != Op::Add && op != Op::Sub && op != Op::Mul && op != Op::Div) return std::nullopt;
  const auto a = as_affine(expr->operands.front(), x);
  if (!a) return std::nullopt;
  if (op == Op::Neg) return Affine{-a->slope, -a->intercept};
  const auto b = as_affine(expr.operand(1), x);
  if (!b) return std::nullopt;
  if (op == Op::Add || op == Op::Sub)
    return Affine{binary(op, a->slope, b->slope), binary(op, a->intercept, b->intercept)};
  if (!reads(expr.operand(1), x))
    return Affine{binary(op, a->slope, b->intercept), binary(op, a->intercept, b->intercept)};
  if (op == Op::Mul && !reads(expr.operand(0), x)) return Affine{b->slope * a->intercept, b->intercept * a->intercept};
  return std::nullopt;
}

Tensor compute(const Expr& function, std::span<const Tensor> operands) {
  Graph graph;
  std::vector<Value*> constants;
  for (const Tensor& operand : operands) constants.push_back(graph.add_constant(operand));
  return ops::evaluate(*ops::elementwise(graph, constants, function)->producer, operands)[0];
}

bool all_finite(const Tensor& tensor) {
  return std::ranges::all_of(reals_of(tensor), [](double value) { return std::isfinite(value); });
}

bool all_are(const Tensor& tensor, double wanted) {
  return std::ranges::all_of(reals_of(tensor), [&](double value) { return value == wanted; });
}

int channel_axis(const Node& contraction) {
  return contraction.is(ops::kMatMul) ? contraction.output()->rank() - 1 : 1;
}

/// The contraction's weights, each multiplied by the slope of the channel that it feeds.
Tensor scaled_weights(const Node& contraction, const Tensor& slope) {
  const Tensor& weights = *contraction.inputs[1]->constant;
  const Dims& shape = weights.shape();
  int64_t groups = 1;
  int64_t axis = 0;
  if (contraction.is(ops::kMatMul)) axis = std::ssize(shape) - (ops::transposes_b(contraction) ? 2 : 1);
  if (contraction.is(ops::kConvTranspose)) {
    groups = ops::groups_of(contraction);
    axis = 1;
  }
  const Dims by_channel{groups, element_count({shape.begin(), shape.begin() + axis}) / groups, shape[axis],
                        element_count({shape.begin() + axis + 1, shape.end()})};
  const Expr scaled = cast(slope.dtype(), Expr::argument(0, weights.dtype())) * Expr::argument(1, slope.dtype());
  const std::vector operands{weights.reshaped(by_channel), slope.reshaped({groups, 1, shape[axis], 1})};
  return compute(cast(weights.dtype(), scaled), operands).reshaped(shape);
}

/// The node's operands as lists over the channels, with the bias in place of the contraction's result. Nothing if
/// another operand is not a constant, or varies along another axis.
std::optional<std::vector<Tensor>> channel_operands(const Node& node, const Node& contraction, int64_t channels) {
  const bool has_bias = contraction.inputs.size() > 2;
  const int axes_after = node.output()->rank() - 1 - channel_axis(contraction);
  std::vector<Tensor> operands;
  for (const Value* input : node.inputs) {
    if (input == contraction.output() && !has_bias) {
      operands.emplace_back(input->dtype(), Dims{channels});
      continue;
    }
    const bool is_bias = input == contraction.output();
    const std::optional<Tensor>& tensor = is_bias ? contraction.inputs[2]->constant : input->constant;
    if (!tensor) return std::nullopt;
    const int64_t count = tensor->element_count();
    const bool along_channels = input->rank() > axes_after && input->shape().end()[-1 - axes_after] == count;
    if (!is_bias && count != 1 && !along_channels) return std::nullopt;
    operands.push_back(tensor->reshaped({count}));
  }
  return operands;
}

Value* fold_into(Graph& graph, const Node& node, const Node& contraction, const Expr& x) {
  const DType dtype = x.dtype();
  const auto channels = contraction.output()->shape()[channel_axis(contraction)].constant();
  const auto affine = as_affine(ops::function_of(node), x);
  if (!channels || !affine) return nullptr;
  const auto operands = channel_operands(node, contraction, *channels);
  if (!operands) return nullptr;

  const Tensor slope = compute(cast(dtype == DType::Float64 ? dtype : DType::Float32, affine->slope), *operands);
  const Tensor bias = compute(cast(dtype, cast(DType::Float64, x) * affine->slope + affine->intercept), *operands);
  if (!all_finite(slope) || !all_finite(bias)) return nullptr;
  Value* weights = contraction.inputs[1];
  if (!all_are(slope, 1)) {
    if (!weights->constant) return nullptr;
    const Tensor scaled = scaled_weights(contraction, slope);
    if (bit_width(dtype) < 32 && !all_finite(scaled)) return nullptr;
    weights = graph.add_constant(scaled, weights->name);
  }
  std::vector inputs{contraction.inputs[0], weights};
  if (!all_are(bias, 0)) inputs.push_back(graph.add_constant(bias));
  absorb(graph, contraction, node);
  return with_inputs(graph, contraction, inputs);
}

Value* fold(Graph& graph, const Node& node) {
  if (!node.is(ops::kElementwise) || !is_float(node.output()->dtype())) return nullptr;
  for (int slot = 0; slot < std::ssize(node.inputs); ++slot) {
    const Value* input = node.inputs[slot];
    const Node* producer = input->producer;
    if (producer == nullptr || !producer->has(Trait::Contraction) || ops::is_eight_bit(*producer)) continue;
    if (input->type != node.output()->type || !has_one_use(graph, input) || is_symbolic(ops::function_of(node)))
      return nullptr;
    return fold_into(graph, node, *producer, Expr::argument(slot, input->dtype()));
  }
  return nullptr;
}

}  // namespace

bool fold_affine(Graph& graph) { return rewrite(graph, fold); }

}  // namespace eaves::passes
