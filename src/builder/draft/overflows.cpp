// A value's gain is how many times larger than an ordinary activation it may be. Most layers keep their inputs' size.
// Those of some transformers, such as T5, amplify a hundredfold, and leave it to a normalisation to undo that.
#include "builder/draft/overflows.h"

#include <algorithm>
#include <cmath>

#include "base/half.h"
#include "builder/draft/stacked_products.h"
#include "builder/quantization/layers.h"
#include "ops/elementwise.h"
#include "ops/filters.h"
#include "ops/matmul.h"
#include "ops/reduce.h"

namespace eaves::builder {
namespace {

/// Other inputs may give values this much larger than the samples did.
constexpr double kHeadroom = 4;
/// Ordinary activations stay below 64.
constexpr double kLargestGain = kLargestHalf / 64;
/// A product whose filters are no longer than this is an ordinary layer.
constexpr double kOrdinaryLength = 8;

/// The largest Euclidean length of the weights of one output, for a product with constant float32 weights; else 0.
double longest_filter(const Node& layer) {
  const std::optional<ops::Filters> filters = ops::Filters::of(layer);
  const Value& weights = *layer.inputs[1];
  if (!layer.is(ops::kMatMul) || !filters || !weights.constant || weights.dtype() != DType::Float32) return 0;
  const Tensor aligned = weights.constant->aligned();
  const auto* const elements = aligned.data<float>();
  std::vector<float> squares(filters->count);
  filters->for_each([&](int64_t at, int64_t channel) { squares[channel] += elements[at] * elements[at]; });
  return std::sqrt(std::ranges::max(squares));
}

bool scales_operands(const Node& node) {
  bool found = false;
  if (node.is(ops::kElementwise))
    visit(ops::function_of(node), [&](const Expr& part) { found |= part.op() == Op::Mul || part.op() == Op::Div; });
  return found;
}

class Gains {
 public:
  Gains(const Graph& graph, const Scales* scales) : scales_(scales), stacked_(find_stacked_products(graph)) {}

  /// Its operands must have been added. Returns whether it may overflow.
  bool add(const Value& value) {
    if (!is_float(value.dtype())) return false;
    const Node* node = value.producer;
    if (node != nullptr && is_statistic(*node)) statistics_.insert(&value);
    const Scales::Range* range = scales_ != nullptr ? range_of(value, *scales_) : nullptr;
    const double gain = range != nullptr  ? (range->largest() * kHeadroom > kLargestHalf ? HUGE_VAL : 1)
                        : node != nullptr ? estimate(*node)
                                          : 1;
    if (gain > 1) gains_[&value] = gain;
    return gain > kLargestGain || (range == nullptr && stacked_.contains(&value));
  }

 private:
  bool is_statistic(const Node& node) const {
    const auto is_no_activation = [&](const Value* input) { return input->constant || statistics_.contains(input); };
    return node.has(Trait::Reduction) ? !node.has(Trait::Contraction)
                                      : std::ranges::all_of(node.inputs, is_no_activation);
  }

  bool normalises(const Node& node) const {
    const auto is_of_all = [&](const Value* input) { return statistics_.contains(input); };
    return node.is(ops::kSoftmax) ||
           (!is_statistic(node) && std::ranges::any_of(node.inputs, is_of_all) && scales_operands(node));
  }

  double estimate(const Node& node) const {
    double gain = 1;
    for (const Value* input : node.inputs)
      if (const auto found = gains_.find(input); found != gains_.end()) gain = std::max(gain, found->second);
    if (!node.has(Trait::Contraction)) return gain > 1 && normalises(node) ? 1 : gain;
    if (const double length = longest_filter(node); length > kOrdinaryLength) return gain * length;
    return node.inputs[1]->constant && gain <= kLargestGain ? 1 : gain;
  }

  const Scales* scales_;
  const std::unordered_set<const Value*> stacked_;
  std::unordered_map<const Value*, double> gains_;  ///< Those above 1.
  std::unordered_set<const Value*> statistics_;     ///< Reductions, and what follows from those alone.
};

}  // namespace

std::unordered_set<const Value*> find_overflows(const Graph& graph, const Scales* scales) {
  std::unordered_set<const Value*> found;
  Gains gains(graph, scales);
  for (const Value* input : graph.inputs())
    if (gains.add(*input)) found.insert(input);
  for (const Node* node : graph.nodes())
    for (const Value* result : node->outputs)
      if (gains.add(*result)) found.insert(result);
  return found;
}

}  // namespace eaves::builder
