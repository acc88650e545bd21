// Kernels compute in float32 whatever the storage, so precision is two choices: how each contraction multiplies, and
// which float32 values are stored in 16 bits.
#include <algorithm>
#include <ranges>

#include "builder/draft/draft.h"
#include "builder/draft/magnitude.h"
#include "builder/draft/overflows.h"
#include "builder/draft/precision_rules.h"
#include "ops/elementwise.h"
#include "ops/indexed.h"
#include "ops/quantization.h"
#include "ops/reduce.h"
#include "plan/pricing.h"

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

/// Whether a node reduces to a figure that is broadcast again, as the mean and maximum inside a normalisation are,
/// or to one that is reduced further.
bool is_statistic(const Node& node) {
  if (!node.has(Trait::Reduction) || node.has(Trait::Contraction)) return false;
  return std::ranges::any_of(node.output()->users, [&](const Node* user) {
    return user->is(ops::kReduce) ||
           (user->has(Trait::Elementwise) && user->output()->shape() != node.output()->shape());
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

bool multiplies(const Node& node, const Value& value) {
  return node.has(Trait::Contraction) && (node.inputs[0] == &value || node.inputs[1] == &value);
}

/// An 8-bit layer's result comes of the node that scales its sums.
bool is_layers_result(const Value* value) {
  const auto holds_sums = [](const Value* input) {
    return input->producer != nullptr && ops::is_eight_bit(*input->producer);
  };
  const Node* node = value->producer;
  return node != nullptr && (node->has(Trait::Contraction) || std::ranges::any_of(node->inputs, holds_sums));
}

/// Whether a node only adds a contraction's result to another value, on the way to a further contraction.
bool is_inner_residual(const Node& node, const Values& feed_contractions) {
  if (!node.is(ops::kElementwise) || node.inputs.size() != 2 || !feed_contractions.contains(node.output()))
    return false;
  const Expr& function = ops::function_of(node);
  return function.op() == Op::Add && std::ranges::count(function->operands, Op::Argument, &Expr::op) == 2 &&
         std::ranges::any_of(node.inputs, is_layers_result);
}

/// The 16-bit arithmetic that a node may use, or Exact for none. Around 8-bit layers it is FP16.
Multiply half_precision(const Draft& draft, const Node& node, Precision precision) {
  if (precision == Precision::Auto || precision == Precision::Fp32 || precision == Precision::Tf32)
    return Multiply::Exact;
  const Multiply multiply = precision == Precision::Bf16 ? Multiply::Bf16 : Multiply::Fp16;
  return pricing_of(draft.backend_of(node)).narrows_to(multiply) ? multiply : Multiply::Exact;
}

Multiply multiply_by_type(const Draft& draft, const Node& contraction, Precision precision) {
  const DType dtype = contraction.inputs[0]->dtype();
  if (ops::is_eight_bit(contraction)) return is_float(dtype) ? Multiply::Fp8 : Multiply::Int8;
  if (!draft.takes_any_view(contraction)) return Multiply::Exact;
  if (dtype == DType::Float16) return Multiply::Fp16;
  if (dtype == DType::BFloat16) return half_precision(draft, contraction, Precision::Bf16);
  // TF32 has the mantissa of FP16, and so is multiplied wherever that is.
  const bool may_round =
      precision != Precision::Fp32 && pricing_of(draft.backend_of(contraction)).narrows_to(Multiply::Fp16);
  return dtype == DType::Float32 && may_round ? Multiply::Tf32 : Multiply::Exact;
}

/// Moves to 16 bits whatever the rules allow and the magnitudes make safe.
class Narrower {
 public:
  Narrower(Draft& draft, std::unordered_map<const Node*, Multiply> halves, const Scales* scales)
      : draft_(draft),
        halves_(std::move(halves)),
        feed_contractions_(find_upstream(
            draft.graph, [](const Node& node, bool feeds) { return feeds || node.has(Trait::Contraction); })),
        magnitudes_(measure(draft.graph, feed_contractions_)),
        overflows_(find_overflows(draft.graph, scales)) {}

  void narrow_products() {
    for (auto& [node, multiply] : draft_.multiply) {
      if (!halves_.contains(node) || node->inputs[0]->dtype() != DType::Float32 || !draft_.takes_any_view(*node))
        continue;
      const Multiply half = halves_.at(node);
      if (fits(*node->inputs[0], type_of(half)) && fits(*node->inputs[1], type_of(half))) multiply = half;
    }
  }

  void narrow_values() {
    const Values feed_integers = find_upstream(draft_.graph, [&](const Node& node, bool feeds) {
      return !node.has(Trait::Contraction) && (feeds || makes_integers(node)) &&
             !carries_codes(node, feed_contractions_);
    });
    const std::vector<Node*> nodes = draft_.graph.nodes();
    for (const Node* node : std::views::reverse(nodes)) {
      for (const Value* result : node->outputs) {
        if (result->dtype() != DType::Float32 || draft_.pinned.contains(result) || feed_integers.contains(result) ||
            ops::is_eight_bit(*node))
          continue;
        const DType dtype = type_for(*result);
        if (dtype != DType::Float32 && fits(*result, dtype) && is_better_narrow(*result, dtype))
          draft_.narrow[result] = dtype;
      }
    }
  }

 private:
  static DType type_of(Multiply half) { return half == Multiply::Fp16 ? DType::Float16 : DType::BFloat16; }

  /// What the analysis calls Large, such as a count or an exponential, lacks digits in BFloat16 too.
  bool fits(const Value& value, DType dtype) {
    return magnitudes_.of(value).level != Level::Large && (dtype != DType::Float16 || !overflows_.contains(&value));
  }

  /// What a contraction would convert it to, or else what its producer allows.
  DType type_for(const Value& value) const {
    for (const Node* user : value.users)
      if (multiplies(*user, value)) return draft_.operand_type(*user, value);
    const auto half = halves_.find(value.producer);
    if (half == halves_.end() || (half->second == Multiply::Bf16 && !draft_.stores_bfloat16(*value.producer)))
      return DType::Float32;
    return type_of(half->second);
  }

  /// A Wide value, or one that a wide node makes or reads, is narrowed only if contractions would convert it, and only
  /// their residuals read it otherwise.
  bool is_better_narrow(const Value& value, DType dtype) {
    const auto needs_other = [&](const Node* user) {
      return multiplies(*user, value) && draft_.operand_type(*user, value) != dtype;
    };
    if (std::ranges::any_of(value.users, needs_other)) return false;
    const auto is_half = [&](const Node* node) { return halves_.contains(node); };
    if (magnitudes_.of(value).level == Level::Narrow && is_half(value.producer) &&
        std::ranges::all_of(value.users, is_half))
      return true;

    const auto would_narrow = [&](const Node* user) {
      return multiplies(*user, value) || (is_half(user) && carries_codes(*user, feed_contractions_)) ||
             (user->has(Trait::Movement) && draft_.narrow.contains(user->output()));
    };
    const auto can_do_with_narrow = [&](const Node* user) {
      return would_narrow(user) || (is_half(user) && is_inner_residual(*user, feed_contractions_));
    };
    return std::ranges::any_of(value.users, would_narrow) && std::ranges::all_of(value.users, can_do_with_narrow);
  }

  Draft& draft_;
  const std::unordered_map<const Node*, Multiply> halves_;
  const Values feed_contractions_;
  Magnitudes magnitudes_;
  const Values overflows_;
};

}  // namespace

void choose_precision(Draft& draft, const PlanOptions& options) {
  const PrecisionRules rules(options);
  std::unordered_map<const Node*, Multiply> halves;
  for (const Node* node : draft.graph.nodes()) {
    const Precision precision = rules.of(*node);
    if (node->has(Trait::Contraction)) draft.multiply[node] = multiply_by_type(draft, *node, precision);
    if (const Multiply half = half_precision(draft, *node, precision); half != Multiply::Exact) halves[node] = half;
  }
  if (halves.empty()) return;
  Narrower narrower(draft, std::move(halves), options.scales.get());
  narrower.narrow_products();
  narrower.narrow_values();
}

}  // namespace eaves::builder
