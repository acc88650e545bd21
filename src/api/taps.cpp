#include "api/taps.h"

#include <algorithm>
#include <unordered_map>

namespace eaves::api {

ValueSet computed_from_inputs(const Graph& graph) {
  ValueSet found(graph.inputs().begin(), graph.inputs().end());
  for (const Node* node : graph.nodes())
    if (std::ranges::any_of(node->inputs, [&](const Value* input) { return found.contains(input); }))
      found.insert(node->outputs.begin(), node->outputs.end());
  return found;
}

void add_with_ancestors(const Value* value, ValueSet& values) {
  for (std::vector pending{value}; !pending.empty();) {
    const Value* next = pending.back();
    pending.pop_back();
    if (values.insert(next).second && next->producer != nullptr)
      pending.insert(pending.end(), next->producer->inputs.begin(), next->producer->inputs.end());
  }
}

Graph tapped(const Graph& graph, std::span<const Value* const> taps) {
  Graph copy;
  std::unordered_map<const Value*, Value*> twins;
  for (const Value* input : graph.inputs()) twins[input] = copy.add_input(input->name, input->type);
  const auto twin_of = [&](const Value* value) {
    Value*& twin = twins[value];
    return twin != nullptr ? twin : twin = copy.add_constant(*value->constant, value->name);
  };
  // The copy ends with the last tap, since tidy() would keep every later node that reads a size.
  std::unordered_set<const Node*> awaited;
  for (const Value* tap : taps)
    if (tap->producer != nullptr) awaited.insert(tap->producer);
  for (const Node* node : graph.nodes()) {
    if (awaited.empty()) break;
    awaited.erase(node);
    std::vector<Value*> inputs;
    std::ranges::transform(node->inputs, std::back_inserter(inputs), twin_of);
    std::vector<Graph> regions;
    for (const Graph& region : node->regions) regions.push_back(region.clone());
    copy.set_origin(node->sources);
    const Node* twin = copy.add_node(*node->primitive, std::move(inputs), node->attributes, std::move(regions));
    for (size_t i = 0; i < node->outputs.size(); ++i)
      (twins[node->outputs[i]] = twin->outputs[i])->name = node->outputs[i]->name;
  }
  for (size_t i = 0; i < taps.size(); ++i) copy.add_output(std::to_string(i), twin_of(taps[i]));
  copy.set_origin({});
  copy.tidy();
  return copy;
}

}  // namespace eaves::api
