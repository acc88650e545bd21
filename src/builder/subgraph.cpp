#include "builder/subgraph.h"

#include <algorithm>

#include "ops/compose.h"

namespace eaves::builder {

std::vector<const Value*> variable_inputs(const Match& match) {
  std::vector<const Value*> inputs = match.inputs;
  std::erase_if(inputs, [](const Value* input) { return input->constant.has_value(); });
  return inputs;
}

Graph isolate(const Match& match) {
  Graph graph;
  std::unordered_map<const Value*, Value*> twin;
  for (const Value* input : match.inputs)
    twin[input] = input->constant ? graph.add_constant(*input->constant) : graph.add_input(input->name, input->type);
  for (const Node* node : match.nodes) {
    std::vector<Value*> operands;
    for (const Value* input : node->inputs) operands.push_back(twin.at(input));
    graph.set_origin(node->sources);
    const Node* copy = graph.add_node(*node->primitive, std::move(operands), node->attributes);
    for (size_t i = 0; i < node->outputs.size(); ++i) twin[node->outputs[i]] = copy->outputs[i];
  }
  for (const Value* output : match.outputs) graph.add_output(output->name, twin.at(output));
  return graph;
}

void decompose(Graph& graph, const Node& node) {
  graph.set_origin(node.sources);
  const std::vector<Value*> results = node.primitive->decompose(graph, node);
  for (size_t i = 0; i < results.size(); ++i) graph.replace(node.outputs[i], results[i]);
}

Match match_of(const Node& node) {
  Match match{.nodes = {&node}, .outputs = {node.outputs.begin(), node.outputs.end()}};
  for (const Value* input : node.inputs)
    if (std::ranges::find(match.inputs, input) == match.inputs.end()) match.inputs.push_back(input);
  return match;
}

Graph decomposition_of(const Node& node) {
  Graph graph = isolate(match_of(node));
  decompose(graph, *graph.nodes().front());
  graph.tidy();
  return graph;
}

Expr element_of(const Node& node, const Index& index) {
  return ops::compose(*node.output(), index,
                      [&](const Value& value, const Index& at, const Expr& guard) -> std::optional<Expr> {
                        if (value.producer == &node) return std::nullopt;
                        const auto slot = std::ranges::find(node.inputs, &value) - node.inputs.begin();
                        return Expr::load(static_cast<int>(slot), value.dtype(), at, guard);
                      });
}

}  // namespace eaves::builder
