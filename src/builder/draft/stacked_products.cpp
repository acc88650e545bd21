#include "builder/draft/stacked_products.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/reduce.h"

namespace eaves::builder {
namespace {

bool applies(const Node* node, Op op) {
  bool found = false;
  if (node != nullptr && node->is(ops::kElementwise))
    visit(ops::function_of(*node), [&](const Expr& part) { found |= part.op() == op; });
  return found;
}

/// A back end may take a softmax only in parts, of which the last divides an exponential.
bool is_softmax_result(const Value* value) {
  const Node* node = value->producer;
  while (node != nullptr && node->has(Trait::Movement) && !node->inputs.empty()) node = node->inputs[0]->producer;
  if (node == nullptr || node->inputs.empty()) return false;
  return node->is(ops::kSoftmax) || (applies(node, Op::Div) && applies(node->inputs[0]->producer, Op::Exp));
}

/// For each value that follows from a layer, how many products of activations lie between the last layer or
/// normalisation and it. Other values may be weights, even where they are no constants.
class Depths {
 public:
  explicit Depths(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      if (!node->has(Trait::Contraction) && count_activations(*node) == 0) continue;
      const int depth = after(*node);
      for (const Value* result : node->outputs) depths_[result] = is_float(result->dtype()) ? depth : 0;
    }
  }

  int of(const Value* value) const {
    const auto found = depths_.find(value);
    return found != depths_.end() ? found->second : 0;
  }

 private:
  size_t count_activations(const Node& node) const {
    return std::ranges::count_if(node.inputs, [&](const Value* input) { return depths_.contains(input); });
  }

  int after(const Node& node) const {
    int deepest = 0;
    int products = 0;
    for (const Value* input : node.inputs) {
      deepest = std::max(deepest, of(input));
      products += of(input) > 0 ? 1 : 0;
    }
    if (!node.has(Trait::Contraction))
      return node.is(ops::kSoftmax) || (products > 1 && applies(&node, Op::Div)) ? 0 : deepest;
    if (!node.is(ops::kMatMul) || count_activations(node) < 2) return 0;
    return std::ranges::any_of(node.inputs, is_softmax_result) ? deepest : deepest + 1;  // A softmax only averages.
  }

  std::unordered_map<const Value*, int> depths_;
};

}  // namespace

std::unordered_set<const Value*> find_stacked_products(const Graph& graph) {
  const Depths depths(graph);
  std::unordered_set<const Value*> found;
  const auto feeds_one_found = [&](const Value* value) {
    return std::ranges::any_of(value->users, [&](const Node* user) {
      return std::ranges::any_of(user->outputs, [&](const Value* result) { return found.contains(result); });
    });
  };
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes))
    for (const Value* result : node->outputs)
      if (const int depth = depths.of(result); depth > 1 || (depth == 1 && feeds_one_found(result)))
        found.insert(result);
  return found;
}

}  // namespace eaves::builder
