#include "explain/cut.h"

#include <algorithm>
#include <ranges>

#include "ops/movement.h"
#include "ops/products.h"

namespace eaves::explain {
namespace {

using NodeSet = std::unordered_set<const Node*>;

/// Adds all that the nodes of the set depend on.
void add_ancestors(NodeSet& set, std::span<Node* const> in_order) {
  for (const Node* node : std::views::reverse(in_order))
    if (set.contains(node))
      for (const Value* input : node->inputs)
        if (input->producer != nullptr) set.insert(input->producer);
}

void name_sources(const Node& node, std::unordered_set<std::string>& names) {
  for (const auto& source : node.sources) names.insert(source->name);
  for (const Graph& region : node.regions)
    for (const Node* inner : region.nodes()) name_sources(*inner, names);
}

class Cutter {
 public:
  explicit Cutter(const Graph& graph) : graph_(graph), nodes_(graph.nodes()) {
    for (const Node* node : nodes_) {
      if (ops::sums_products(*node)) kept_.insert(node);
      if (ops::sums_products(*node) || !learnt_operands(*node).empty()) learnt_.insert(node);
    }
    add_ancestors(kept_, nodes_);
  }

  std::optional<Cut> run() {
    keep_gathering();
    Cut cut;
    for (const Node* node : nodes_) {
      if (!kept_.contains(node)) continue;
      name_sources(*node, cut.kept_nodes);
      for (const Value* result : node->outputs) {
        if (!learnt_.contains(node) || !leaves(*result)) continue;
        if (result->name.empty()) return std::nullopt;
        cut.tensors.push_back(result->name);
      }
    }
    std::ranges::sort(cut.tensors);
    return cut.tensors.empty() ? std::nullopt : std::optional(std::move(cut));
  }

 private:
  /// Those that depend on a layer.
  std::vector<const Node*> learnt_operands(const Node& node) const {
    std::vector<const Node*> producers;
    for (const Value* input : node.inputs)
      if (learnt_.contains(input->producer)) producers.push_back(input->producer);
    return producers;
  }

  /// Extends the kept nodes over biases and rearrangements, up to the last concatenations.
  void keep_gathering() {
    NodeSet tame = kept_;
    for (const Node* node : nodes_) {
      const std::vector<const Node*> operands = learnt_operands(*node);
      if (operands.empty() ||
          !std::ranges::all_of(operands, [&](const Node* operand) { return tame.contains(operand); }))
        continue;
      const bool keeps_elements = node->primitive->destination != nullptr;
      const bool is_bias =
          node->has(Trait::Elementwise) && operands.size() == 1 && operands[0]->output()->users.size() == 1;
      if (!keeps_elements && !is_bias) continue;
      tame.insert(node);
      const bool follows_kept = kept_.contains(operands[0]) && !operands[0]->is(ops::kConcat);
      if ((keeps_elements && operands.size() > 1) || (follows_kept && (is_bias || operands[0]->output()->name.empty())))
        kept_.insert(node);
    }
    add_ancestors(kept_, nodes_);
  }

  bool leaves(const Value& value) const {
    return graph_.is_output(&value) ||
           std::ranges::any_of(value.users, [&](const Node* user) { return !kept_.contains(user); });
  }

  const Graph& graph_;
  std::vector<Node*> nodes_;
  NodeSet learnt_;
  NodeSet kept_;
};

}  // namespace

std::optional<Cut> cut_after_network(const Graph& lowered) { return Cutter(lowered).run(); }

}  // namespace eaves::explain
