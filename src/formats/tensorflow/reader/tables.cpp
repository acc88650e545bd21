// A lookup table is empty until an initialiser runs, on which no output depends.
#include "formats/tensorflow/reader/readers.h"

namespace eaves::tensorflow {
namespace {

bool is_filler(const model::Node& node) {
  return is_one_of(node.op, {"InitializeTableV2", "LookupTableImportV2"}) && node.inputs.size() >= 3;
}

model::Node* producer_of(const Nodes& nodes, std::string_view tensor) {
  const auto found = nodes.find(Reference(tensor).node);
  return found != nodes.end() ? found->second : nullptr;
}

void fill_from(const model::Graph& graph, const Nodes& nodes) {
  for (const model::Node& filler : graph.nodes) {
    model::Node* table = is_filler(filler) ? producer_of(nodes, filler.inputs[0]) : nullptr;
    if (table == nullptr || table->op != "HashTableV2") continue;
    for (const auto& [position, name] : {std::pair(1, "keys"), std::pair(2, "values")}) {
      const model::Node* source = producer_of(nodes, filler.inputs[position]);
      if (const auto* tensor = source != nullptr ? attribute_of<Tensor>(*source, "value") : nullptr)
        table->attributes[name] = *tensor;
    }
  }
}

}  // namespace

void fill_tables(Model& model) {
  if (std::ranges::count(model.graph.nodes, "HashTableV2", &model::Node::op) == 0) return;
  const Nodes outside = nodes_by_name(model.graph);
  fill_from(model.graph, outside);

  // TF2 passes the table and its constants to a function.
  std::unordered_map<std::string_view, const model::Node*> callers;
  for (const model::Node& node : model.graph.nodes)
    if (const auto* callee = attribute_of<std::string>(node, "f")) callers.emplace(*callee, &node);
  for (model::Function& function : model.functions) {
    const auto caller = callers.find(function.name);
    if (caller == callers.end()) continue;
    const std::vector<std::string>& arguments = caller->second->inputs;
    Nodes inside = nodes_by_name(function.body);
    for (size_t i = 0; i < std::min(arguments.size(), function.body.inputs.size()); ++i)
      inside[function.body.inputs[i].name] = producer_of(outside, arguments[i]);
    fill_from(function.body, inside);
  }
}

}  // namespace eaves::tensorflow
