#include "model/wiring.h"

#include <algorithm>

#include "model/prune.h"

namespace eaves::model {

Wiring::Wiring(const Graph& graph) : graph_(graph) {
  for (const Declaration& input : graph.inputs) producers_.emplace(input.name, nullptr);
  for (const Initializer& initializer : graph.initializers) producers_.emplace(initializer.name, nullptr);
  for (const Node& node : graph.nodes) {
    reads_.emplace(&node, tensors_read(node));
    for (const std::string& output : node.outputs)
      if (!output.empty()) producers_.emplace(output, &node);
  }
}

void Wiring::check(const std::string& tensor) const {
  if (producers_.contains(tensor)) return;
  const auto node = std::ranges::find(graph_.nodes, tensor, &Node::name);
  if (node != graph_.nodes.end() && !tensor.empty()) refuse_unknown_tensor(tensor, node->outputs);
  Names all;
  for (const auto& [name, producer] : producers_) all.push_back(name);
  refuse_unknown_tensor(tensor, all);
}

const Node* Wiring::producer(const std::string& tensor) const {
  const auto found = producers_.find(tensor);
  return found != producers_.end() ? found->second : nullptr;
}

std::vector<const Node*> Wiring::between(const Names& from, const Names& to) const {
  Set seen(from.begin(), from.end());
  std::set<const Node*> found;
  for (Names pending = to; !pending.empty();) {
    const Node* node = seen.insert(pending.back()).second ? producer(pending.back()) : nullptr;
    pending.pop_back();
    if (node != nullptr && found.insert(node).second)
      pending.insert(pending.end(), reads_.at(node).begin(), reads_.at(node).end());
  }
  return {found.begin(), found.end()};
}

Wiring::Set Wiring::downstream(const Names& tensors, const std::vector<const Node*>& nodes) const {
  std::unordered_multimap<std::string_view, const Node*> readers;
  for (const Node* node : nodes)
    for (const std::string& tensor : reads_.at(node)) readers.emplace(tensor, node);
  Set reached;
  for (Names pending = tensors; !pending.empty();) {
    const auto [tensor, is_new] = reached.insert(std::move(pending.back()));
    pending.pop_back();
    for (auto [reader, end] = readers.equal_range(*tensor); is_new && reader != end; ++reader)
      pending.insert(pending.end(), reader->second->outputs.begin(), reader->second->outputs.end());
  }
  reached.erase("");
  return reached;
}

Wiring::Names Wiring::crossings(const Names& from, const Names& to,
                                const std::function<bool(const std::string&)>& may_cross) const {
  const std::vector<const Node*> nodes = between(from, to);
  Names lost = names_of(graph_.inputs);
  std::erase_if(lost, [&](const std::string& input) { return std::ranges::count(from, input) != 0; });
  const Set needs_lost = downstream(lost, nodes);
  const Set fed = downstream(from, nodes);

  Names found;
  Set seen(from.begin(), from.end());
  for (Names pending(to.rbegin(), to.rend()); !pending.empty();) {
    const std::string tensor = std::move(pending.back());
    pending.pop_back();
    if (!needs_lost.contains(tensor) || !seen.insert(tensor).second) continue;
    const Node* node = producer(tensor);
    if (node == nullptr || (!fed.contains(tensor) && may_cross(tensor))) {
      found.push_back(tensor);
    } else {
      pending.insert(pending.end(), reads_.at(node).rbegin(), reads_.at(node).rend());
    }
  }
  return found;
}

std::vector<std::string> names_of(const std::vector<Declaration>& declarations) {
  std::vector<std::string> names;
  for (const Declaration& declaration : declarations) names.push_back(declaration.name);
  return names;
}

Declaration declaration_of(const Graph& graph, const std::string& name) {
  for (const auto* declarations : {&graph.outputs, &graph.intermediates, &graph.inputs}) {
    const auto found = std::ranges::find(*declarations, name, &Declaration::name);
    if (found != declarations->end()) return *found;
  }
  return {.name = name};
}

Graph cut(Graph graph, std::vector<Declaration> inputs, std::vector<Initializer> constants,
          std::vector<Declaration> outputs) {
  std::unordered_set<std::string> replaced;
  for (const Declaration& input : inputs) replaced.insert(input.name);
  for (const Initializer& constant : constants) replaced.insert(constant.name);
  // A node may stay for the sake of its other results.
  for (Node& node : graph.nodes)
    for (std::string& output : node.outputs)
      if (replaced.contains(output)) output += "__unused";
  std::erase_if(graph.initializers, [&](const Initializer& old) { return replaced.contains(old.name); });
  std::ranges::move(constants, std::back_inserter(graph.initializers));
  graph.inputs = inputs;

  Graph part = prune(graph, names_of(outputs));
  for (const Declaration& output : outputs) replaced.insert(output.name);
  std::erase_if(part.intermediates, [&](const Declaration& old) { return replaced.contains(old.name); });
  part.inputs = std::move(inputs);
  part.outputs = std::move(outputs);
  return part;
}

}  // namespace eaves::model
