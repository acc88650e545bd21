#include "model/prune.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "base/names.h"
#include "model/wiring.h"

namespace eaves::model {
namespace {

using Names = std::unordered_set<std::string>;
using Producers = std::unordered_map<std::string_view, const Node*>;

/// Every tensor that the graph defines. Inputs and initializers have no producer.
Producers producers_of(const Graph& graph) {
  Producers producers;
  for (const Declaration& input : graph.inputs)
    require(producers.emplace(input.name, nullptr).second, "two inputs are named '{}'; rename one", input.name);
  for (const Initializer& initializer : graph.initializers) producers.emplace(initializer.name, nullptr);
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (output.empty()) continue;
      const auto [first, added] = producers.emplace(output, &node);
      if (added) continue;
      fail(ErrorKind::BadInput, "{} writes tensor '{}', which {} already defines; each tensor needs a name of its own",
           describe(node), output, first->second != nullptr ? describe(*first->second) : "an input or initializer");
    }
  }
  return producers;
}

std::vector<std::string> captured_by(const Graph& graph) {
  const Producers own = producers_of(graph);
  std::vector<std::string> captured;
  const auto note = [&](const std::string& name) {
    if (!own.contains(name)) captured.push_back(name);
  };
  for (const Node& node : graph.nodes) std::ranges::for_each(tensors_read(node), note);
  for (const Declaration& output : graph.outputs) note(output.name);
  return captured;
}

/// For each node that the outputs need, the nodes whose results it reads. Addresses ascend in the file's order.
using Dependencies = std::map<const Node*, std::set<const Node*>>;

Dependencies dependencies_of(const Graph& graph) {
  const Producers producers = producers_of(graph);
  Dependencies dependencies;
  std::vector<const Node*> pending;
  const auto reach = [&](const std::string& tensor) -> const Node* {
    const auto found = producers.find(tensor);
    if (found == producers.end() || found->second == nullptr) return nullptr;
    if (dependencies.try_emplace(found->second).second) pending.push_back(found->second);
    return found->second;
  };
  for (const Declaration& output : graph.outputs) reach(output.name);
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const std::string& tensor : tensors_read(*node))
      if (const Node* producer = reach(tensor)) dependencies[node].insert(producer);
  }
  return dependencies;
}

/// Every node in `stuck` waits for another, so following them must come back to one.
[[noreturn]] void refuse_cycle(const Dependencies& stuck) {
  std::vector<const Node*> path;
  std::set<const Node*> seen;
  const Node* node = stuck.begin()->first;
  for (; seen.insert(node).second; node = *stuck.at(node).begin()) path.push_back(node);
  path.erase(path.begin(), std::ranges::find(path, node));
  path.push_back(node);
  fail(ErrorKind::BadInput, "the graph has a cycle: {}; no node may depend on its own result",
       join(path, " needs ", [](const Node* step) { return describe(*step); }));
}

}  // namespace

std::string display_name(const Node& node) {
  if (!node.name.empty()) return node.name;
  const auto named = std::ranges::find_if(node.outputs, [](const std::string& name) { return !name.empty(); });
  return named != node.outputs.end() ? *named : node.op;
}

std::string qualified_op(const Node& node) { return node.domain.empty() ? node.op : node.domain + "." + node.op; }

std::string describe(const Node& node) {
  return printable(text("node '{}' ({})", display_name(node), qualified_op(node)));
}

void refuse_unknown_tensor(std::string_view name, const std::vector<std::string>& tensors) {
  fail(ErrorKind::BadInput,
       "the model has no tensor '{}'; the nearest names are {}, and `eaves inspect --nodes` lists all", printable(name),
       nearest_names(name, tensors));
}

std::vector<std::string> tensors_read(const Node& node) {
  std::vector<std::string> tensors;
  Names seen;
  const auto note = [&](const std::string& name) {
    if (!name.empty() && seen.insert(name).second) tensors.push_back(name);
  };
  std::ranges::for_each(node.inputs, note);
  for (const auto& [name, attribute] : node.attributes)
    if (const auto* subgraph = std::get_if<Subgraph>(&attribute)) std::ranges::for_each(captured_by(**subgraph), note);
  return tensors;
}

std::vector<const Node*> needed_nodes(const Graph& graph) {
  Dependencies waiting = dependencies_of(graph);
  std::unordered_map<const Node*, std::vector<const Node*>> users;
  std::set<const Node*> ready;
  for (const auto& [node, producers] : waiting) {
    if (producers.empty()) ready.insert(node);
    for (const Node* producer : producers) users[producer].push_back(node);
  }
  std::vector<const Node*> order;
  while (!ready.empty()) {
    const Node* node = ready.extract(ready.begin()).value();
    order.push_back(node);
    waiting.erase(node);
    for (const Node* user : users[node]) {
      waiting[user].erase(node);
      if (waiting[user].empty()) ready.insert(user);
    }
  }
  if (!waiting.empty()) refuse_cycle(waiting);
  return order;
}

Graph prune(const Graph& graph, const std::vector<std::string>& outputs) {
  const Producers producers = producers_of(graph);
  Graph pruned = graph;
  pruned.outputs.clear();
  Names needed;
  for (const std::string& name : outputs) {
    if (!producers.contains(name)) {
      std::vector<std::string> tensors;
      for (const auto& [tensor, producer] : producers) tensors.emplace_back(tensor);
      refuse_unknown_tensor(name, tensors);
    }
    if (needed.insert(name).second) pruned.outputs.push_back(declaration_of(graph, name));
  }

  std::vector<Node> nodes;
  for (const Node* node : needed_nodes(pruned)) {
    for (std::string& tensor : tensors_read(*node)) needed.insert(std::move(tensor));
    nodes.push_back(*node);
  }
  pruned.nodes = std::move(nodes);
  const auto unneeded = [&](const auto& tensor) { return !needed.contains(tensor.name); };
  std::erase_if(pruned.inputs, unneeded);
  std::erase_if(pruned.intermediates, unneeded);
  std::erase_if(pruned.initializers, unneeded);
  return pruned;
}

}  // namespace eaves::model
