// Between its sorts, a detector gathers, masks and reshapes a few thousand rows, in dozens of nodes whose launches cost
// more than their work. Tactics fuse neither across a reshape nor what has several readers. This does, by computing a
// cheap tensor again wherever it is read.
#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ops/movement.h"
#include "passes/formula.h"
#include "passes/pass_list.h"

namespace eaves::passes {
namespace {

/// A tensor is stored if one element takes more loads than these, with several readers and with one.
constexpr int kMostLoadsRepeated = 3;
constexpr int kMostLoads = 12;

/// The layers, all before them, and what their kernels can do to their results, up to writing them side by side.
NodeSet network_of(const std::vector<Node*>& nodes) {
  NodeSet network;
  for (const Node* node : std::views::reverse(nodes)) {
    if (node->has(Trait::Contraction)) network.insert(node);
    if (network.contains(node))
      for (const Value* input : node->inputs) network.insert(input->producer);
  }
  network.erase(nullptr);
  for (const Node* node : nodes) {
    const bool follows = !node->inputs.empty() && network.contains(node->inputs[0]->producer) &&
                         (node->has(Trait::Elementwise) || node->has(Trait::View) || node->is(ops::kConcat));
    if (follows && !node->inputs[0]->producer->is(ops::kConcat)) network.insert(node);
  }
  return network;
}

int loads_of(const Node& formula) {
  int loads = 0;
  visit(formula.attributes.get<Expr>("function"), [&](const Expr& part) { loads += part.op() == Op::Load ? 1 : 0; });
  return loads;
}

}  // namespace

bool fuse_formulas(Graph& graph) {
  if (!is_detector(graph)) return false;
  const std::vector<Node*> nodes = graph.nodes();
  const NodeSet network = network_of(nodes);
  const auto is_formula = [&](const Node* node) {
    return node->primitive->element != nullptr && !node->has(Trait::Reduction) && !network.contains(node);
  };
  std::unordered_map<const Node*, size_t> readers;
  NodeSet stored;
  for (const Node* node : nodes) {
    if (!is_formula(node)) continue;
    const std::vector<Node*>& users = node->output()->users;
    readers[node] = NodeSet(users.begin(), users.end()).size();
    if (graph.is_output(node->output()) || !std::ranges::all_of(users, is_formula)) stored.insert(node);
  }

  NodeSet inlined;
  NodeSet views;
  std::vector<std::pair<Value*, Value*>> replacements;
  for (const Node* node : nodes) {
    if (!is_formula(node)) continue;
    Value* fused = as_one_formula(graph, *node->output(), inlined);
    if (fused == nullptr) continue;
    const auto computes = [&](const Value* input) {
      return inlined.contains(input->producer) && !views.contains(input->producer);
    };
    const bool saves = std::ranges::any_of(node->inputs, computes);
    if (node->has(Trait::View) && !saves) views.insert(node);
    if (!stored.contains(node) && loads_of(*fused->producer) <= (readers[node] > 1 ? kMostLoadsRepeated : kMostLoads))
      inlined.insert(node);
    else if (saves)
      replacements.emplace_back(node->output(), fused);
  }
  for (const auto& [old, replacement] : replacements) graph.replace(old, replacement);
  graph.set_origin({});
  graph.tidy();
  return !replacements.empty();
}

}  // namespace eaves::passes
