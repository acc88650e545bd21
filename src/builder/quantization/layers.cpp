#include "builder/quantization/layers.h"

#include <algorithm>

#include "base/text.h"
#include "ops/filters.h"
#include "ops/quantization.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"

namespace eaves::builder {
namespace {

/// Numbers the occurrences of a name.
class Numbering {
 public:
  std::string next(const std::string& name) {
    const int count = ++counts_[name];
    return count == 1 ? name : text("{}#{}", name, count);
  }

 private:
  std::unordered_map<std::string, int> counts_;
};

void name_tensors(Graph& graph) {
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : nodes) std::ranges::for_each(node->outputs, passes::share_name_with_original);
  Numbering numbering;
  for (const Node* node : nodes) {
    if (!node->has(Trait::Contraction)) continue;
    Value* input = original_of(node->inputs[0]);
    if (input->name.empty()) input->name = numbering.next(layer_name(*node) + "/input");
  }
}

}  // namespace

void prepare_layers(Graph& graph, Rewrites rewrites) {
  graph.tidy();
  name_tensors(graph);
  settle(graph, rewrites);
}

bool is_quantizable(const Node& node) {
  if (!ops::Filters::of(node) || ops::is_eight_bit(node) || !node.inputs[1]->constant) return false;
  const DType dtype = node.output()->dtype();
  return dtype == DType::Float32 || dtype == DType::Float16 || dtype == DType::BFloat16;
}

std::string layer_name(const Node& layer) { return layer.sources.empty() ? "" : layer.sources.front()->name; }

std::unordered_map<const Node*, std::string> distinct_layer_names(const Graph& graph) {
  std::unordered_map<const Node*, std::string> names;
  Numbering numbering;
  for (const Node* node : graph.nodes())
    if (is_quantizable(*node)) names[node] = numbering.next(layer_name(*node));
  return names;
}

Value* original_of(Value* value) {
  while (passes::is_reordered(*value)) value = value->producer->inputs[0];
  return value;
}

std::vector<std::string> names_of(const Value& value) {
  std::vector<std::string> names =
      passes::is_reordered(value) ? names_of(*value.producer->inputs[0]) : std::vector<std::string>();
  if (!value.name.empty()) names.push_back(value.name);
  return names;
}

const Scales::Range* range_of(const Value& value, const Scales& scales) {
  for (const std::string& name : names_of(value))
    for (const std::string& spelling : {name, name + ":0"})
      if (const auto found = scales.tensors.find(spelling); found != scales.tensors.end()) return &found->second;
  return nullptr;
}

std::vector<Shortcut> shortcuts_of(const Graph& graph) {
  const auto ends_a_branch = [&](const Value* value) {
    return value->producer != nullptr && is_quantizable(*value->producer) && passes::has_one_use(graph, value);
  };
  std::vector<Shortcut> shortcuts;
  std::unordered_map<const Node*, int> layers_before;
  for (const Node* node : graph.nodes()) {
    int most = 0;
    for (const Value* input : node->inputs) most = std::max(most, layers_before[input->producer]);
    layers_before[node] = most + (node->has(Trait::Contraction) ? 1 : 0);
    if (!node->has(Trait::Elementwise) || node->inputs.size() != 2 || !std::ranges::all_of(node->inputs, ends_a_branch))
      continue;
    const auto [shorter, longer] = std::ranges::minmax(
        node->inputs[0], node->inputs[1], {}, [&](const Value* value) { return layers_before.at(value->producer); });
    if (layers_before.at(shorter->producer) < layers_before.at(longer->producer))
      shortcuts.push_back({shorter, longer->producer});
  }
  return shortcuts;
}

}  // namespace eaves::builder
