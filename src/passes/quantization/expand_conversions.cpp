// Epilogues bound the speed of 8-bit layers. So a quantisation becomes one node with the arithmetic before it, its
// division a multiplication that moves to where it only changes constants, and a ReLU is left to the saturation.
#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "ops/elementwise.h"
#include "ops/quantization.h"
#include "passes/quantization/sweeps.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// How many nodes an epilogue reaches back.
constexpr int kMostDepth = 8;

/// The operands and sources of a node that stands for several.
class Epilogue {
 public:
  Epilogue(Graph& graph, const Node& quantize) : graph_(graph), quantize_(quantize) {}

  /// A float, as an expression of the operands.
  Expr element_of(Value* value, int depth = 0) {
    if (const auto number = number_of(value); number && value->rank() == 0)
      return Expr::element_of(*value->constant, 0);
    const Node* node = produced_by(value, ops::kElementwise);
    if (node == nullptr || depth == kMostDepth || !can_join(*node)) return read(value);
    std::vector<Expr> arguments;
    for (Value* input : node->inputs) arguments.push_back(element_of(input, depth + 1));
    sources_ = merged(std::move(sources_), node->sources);
    return ops::call(ops::function_of(*node), arguments);
  }

  /// `expr` times a positive factor.
  Expr scaled(const Expr& expr, double factor) {
    const Op op = expr.op();
    if (op == Op::Argument && is_constant(expr)) {
      const auto times = [&](const Expr& x) { return x * factor; };
      return read(folded(graph_, ops::map(graph_, times, operands_[expr->slot])));
    }
    if (op == Op::Add || op == Op::Sub || op == Op::Min || op == Op::Max) {
      const Expr first = scaled(expr.operand(0), factor);
      return binary(op, first, scaled(expr.operand(1), factor));
    }
    for (size_t side = 0; op == Op::Mul && side < 2; ++side)
      if (is_constant(expr.operand(side))) return expr.operand(1 - side) * scaled(expr.operand(side), factor);
    return expr * factor;
  }

  Value* finish(const Expr& function) {
    graph_.set_origin(merged(sources_, quantize_.sources));
    return ops::elementwise(graph_, operands_, function);
  }

 private:
  /// Codes stay stored. What dequantises them is so cheap that each reader repeats it.
  bool can_join(const Node& node) const {
    const Value* result = node.output();
    if (result->dtype() != DType::Float32 || result->shape() != quantize_.output()->shape() || !is_proven(node))
      return false;
    return has_one_use(graph_, result) || ops::is_code(node.inputs[0]->dtype());
  }

  bool is_constant(const Expr& expr) const {
    return expr.is_constant() || (expr.op() == Op::Argument && operands_[expr->slot]->constant);
  }

  Expr read(Value* value) {
    const auto slot = std::ranges::find(operands_, value) - operands_.begin();
    if (slot == std::ssize(operands_)) operands_.push_back(value);
    return Expr::argument(static_cast<int>(slot), value->dtype());
  }

  Graph& graph_;
  const Node& quantize_;
  std::vector<Value*> operands_;
  Sources sources_;
};

/// `steps` without the last limits on it that the codes' own make idle.
Expr unlimited(const Expr& steps, const Expr& zero) {
  const Op op = steps.op();
  if (is_float(zero.dtype()) || (op != Op::Min && op != Op::Max) || !steps.operand(1).is_constant()) return steps;
  const int64_t limit =
      saturate(zero.dtype(), std::nearbyint(steps.operand(1)->real) + static_cast<double>(zero.value()));
  return limit == saturate(zero.dtype(), op == Op::Min ? HUGE_VAL : -HUGE_VAL) ? unlimited(steps.operand(0), zero)
                                                                               : steps;
}

/// Whether sums come before a value. Their rounding leaves no exact ties for a division to keep.
bool follows_sums(const Value* value, int depth = 0) {
  const Node* node = value->producer;
  if (node == nullptr || depth == kMostDepth) return false;
  return node->has(Trait::Reduction) ||
         std::ranges::any_of(node->inputs, [&](const Value* input) { return follows_sums(input, depth + 1); });
}

Value* spelt_out(Graph& graph, const Node& conversion) {
  const auto formula = [&](const Expr& x, const Expr& scale, const Expr& zero) {
    return ops::convert(conversion, x, scale, zero);
  };
  return ops::map(graph, formula, conversion.inputs[0], conversion.inputs[1], conversion.inputs[2]);
}

Value* expand_dequantize(Graph& graph, const Node& node) {
  return node.is(ops::kDequantize) ? spelt_out(graph, node) : nullptr;
}

Value* expand_quantize(Graph& graph, const Node& node) {
  if (!node.is(ops::kQuantize)) return nullptr;
  const double factor = 1 / number_of(node.inputs[1]).value_or(0);
  if (!is_per_tensor(node) || !number_of(node.inputs[2]) || factor <= 0 || !std::isfinite(static_cast<float>(factor)) ||
      !follows_sums(node.inputs[0]))
    return spelt_out(graph, node);

  Epilogue epilogue(graph, node);
  const Expr zero = Expr::element_of(*node.inputs[2]->constant, 0);
  const Expr steps = unlimited(epilogue.scaled(epilogue.element_of(node.inputs[0]), factor), zero);
  return epilogue.finish(ops::convert(node, steps, Expr::real(DType::Float32, 1), zero));
}

}  // namespace

void expand_conversions(Graph& graph) {
  rewrite(graph, expand_dequantize);
  rewrite(graph, expand_quantize);
}

}  // namespace eaves::passes
