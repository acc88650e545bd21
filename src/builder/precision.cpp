// Kernels compute in float32 whatever the storage, so precision is two choices: how each contraction multiplies, and
// which float32 values are stored as Float16.
#include <algorithm>
#include <ranges>

#include "builder/draft.h"
#include "builder/magnitude.h"
#include "ops/elementwise.h"
#include "ops/indexed.h"
#include "ops/quantization.h"

namespace eaves::builder {
namespace {

using Values = std::unordered_set<const Value*>;

/// The values that `holds` is true of for some user. It sees the answer for later values, so the search can spread.
template <class Predicate>
Values find_upstream(const Graph& graph, const Predicate& holds) {
  Values found;
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    const bool result_found = std::ranges::any_of(node->outputs, [&](const Value* v) { return found.contains(v); });
    if (holds(*node, result_found)) found.insert(node->inputs.begin(), node->inputs.end());
  }
  return found;
}

bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::Bool; }

/// Whether a node turns floats into whole numbers, so that a rounding error may grow to a whole step.
bool makes_integers(const Node& node) {
  if (std::ranges::any_of(node.outputs, [](const Value* result) { return is_integer(result->dtype()); })) return true;
  if (!node.is(ops::kElementwise) && !node.is(ops::kIndexed) && !node.is(ops::kIndexedReduce)) return false;
  bool found = false;
  visit(ops::function_of(node), [&](const Expr& part) {
    const Op op = part.op();
    found = found || op == Op::Floor || op == Op::Ceil || op == Op::Round ||
            (op == Op::Cast && is_integer(part.dtype()) && is_float(part.operand(0).dtype()));
  });
  return found;
}

/// Whether a node gives the codes of quantised numbers, which a step more or less does not harm.
bool carries_codes(const Node& node, const Values& feed_contractions) {
  return node.outputs.size() == 1 && ops::is_code(node.output()->dtype()) && feed_contractions.contains(node.output());
}

/// Whether a node reduces to a figure that is broadcast again, as the mean and maximum inside a normalisation are.
bool is_statistic(const Node& node) {
  if (!node.has(Trait::Reduction) || node.has(Trait::Contraction)) return false;
  return std::ranges::any_of(node.output()->users, [&](const Node* user) {
    return user->has(Trait::Elementwise) && user->output()->shape() != node.output()->shape();
  });
}

Magnitudes measure(const Graph& graph, const Values& feed_contractions) {
  Magnitudes magnitudes;
  for (const Node* node : graph.nodes()) {
    magnitudes.infer(*node);
    if (ops::is_eight_bit(*node) || carries_codes(*node, feed_contractions)) {
      magnitudes.set_quantized(*node->output());
      continue;
    }
    // Arithmetic after the last contraction makes the answer itself, such as the coordinates of boxes.
    if (!is_statistic(*node) && !(node->has(Trait::Elementwise) && !feed_contractions.contains(node->output())))
      continue;
    Magnitude widened = magnitudes.of(*node->output());
    widened.level = std::max(widened.level, Level::Wide);
    magnitudes.set(*node->output(), widened);
  }
  return magnitudes;
}

Multiply multiply_by_type(const Draft& draft, const Node& contraction, Precision precision) {
  const DType dtype = contraction.inputs[0]->dtype();
  if (ops::is_eight_bit(contraction)) return is_float(dtype) ? Multiply::Fp8 : Multiply::Int8;
  if (!draft.takes_any_view(contraction)) return Multiply::Exact;
  if (dtype == DType::Float16) return Multiply::Fp16;
  return dtype == DType::Float32 && precision != Precision::Fp32 ? Multiply::Tf32 : Multiply::Exact;
}

bool multiplies(const Node& node, const Value& value) {
  return node.has(Trait::Contraction) && (node.inputs[0] == &value || node.inputs[1] == &value);
}

/// Whether a node only adds a contraction's result to another value, on the way to a further contraction.
bool is_inner_residual(const Node& node, const Values& feed_contractions) {
  if (!node.is(ops::kElementwise) || node.inputs.size() != 2 || !feed_contractions.contains(node.output()))
    return false;
  const Expr& function = ops::function_of(node);
  return function.op() == Op::Add && std::ranges::count(function->operands, Op::Argument, &Expr::op) == 2 &&
         std::ranges::any_of(node.inputs, [](const Value* input) {
           return input->producer != nullptr && input->producer->has(Trait::Contraction);
         });
}

/// A Wide value is narrowed too if contractions would convert it, and only their residuals read it otherwise.
bool is_better_narrow(const Draft& draft, const Value& value, Level level, const Values& feed_contractions) {
  const auto needs_wide = [&](const Node* user) {
    return multiplies(*user, value) && draft.multiply.at(user) != Multiply::Fp16;
  };
  const auto would_narrow = [&](const Node* user) {
    return multiplies(*user, value) || (user->has(Trait::Movement) && draft.narrow.contains(user->output()));
  };
  if (level == Level::Large || std::ranges::any_of(value.users, needs_wide)) return false;
  const auto can_do_with_narrow = [&](const Node* user) {
    return would_narrow(user) || is_inner_residual(*user, feed_contractions);
  };
  return level == Level::Narrow ||
         (std::ranges::any_of(value.users, would_narrow) && std::ranges::all_of(value.users, can_do_with_narrow));
}

void narrow_to_fp16(Draft& draft) {
  const Values feed_contractions =
      find_upstream(draft.graph, [](const Node& node, bool feeds) { return feeds || node.has(Trait::Contraction); });
  Magnitudes magnitudes = measure(draft.graph, feed_contractions);
  const auto fits = [&](const Value* value) { return magnitudes.of(*value).level != Level::Large; };
  for (auto& [node, multiply] : draft.multiply)
    if (multiply == Multiply::Tf32 && fits(node->inputs[0]) && fits(node->inputs[1])) multiply = Multiply::Fp16;

  const Values feed_integers = find_upstream(draft.graph, [&](const Node& node, bool feeds) {
    return !node.has(Trait::Contraction) && (feeds || makes_integers(node)) && !carries_codes(node, feed_contractions);
  });
  const std::vector<Node*> nodes = draft.graph.nodes();
  for (const Node* node : std::views::reverse(nodes))
    for (const Value* result : node->outputs)
      if (result->dtype() == DType::Float32 && !draft.pinned.contains(result) && !feed_integers.contains(result) &&
          !ops::is_eight_bit(*node) &&
          is_better_narrow(draft, *result, magnitudes.of(*result).level, feed_contractions))
        draft.narrow.insert(result);
}

}  // namespace

void choose_precision(Draft& draft, Precision precision) {
  for (const Node* node : draft.graph.nodes())
    if (node->has(Trait::Contraction)) draft.multiply[node] = multiply_by_type(draft, *node, precision);
  if (precision == Precision::Fp16) narrow_to_fp16(draft);
}

}  // namespace eaves::builder
