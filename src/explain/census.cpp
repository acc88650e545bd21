#include "explain/census.h"

#include <algorithm>
#include <unordered_set>

#include "ir/source_flops.h"
#include "ops/selection.h"

namespace eaves::explain {

Census::Census(const Graph& lowered, const Bindings& sizes) {
  survey(lowered, sizes);
  for (const auto& [address, count] : constants_) parameters_ += count;
}

const Census::Entry* Census::find(const std::string& name) const {
  const auto found = entries_.find(name);
  return found != entries_.end() ? &found->second : nullptr;
}

void Census::survey(const Graph& graph, const Bindings& sizes) {
  std::unordered_set<const Node*> constant_nodes;
  const auto is_constant = [&](const Value* value) {
    return value->constant || constant_nodes.contains(value->producer);
  };
  for (const Node* node : graph.nodes()) {
    for (const Graph& region : node->regions) survey(region, sizes);
    for (const Value* input : node->inputs)
      if (input->constant && is_float(input->dtype()))
        constants_[input->constant->data()] = input->constant->element_count();
    const bool is_fixed = std::ranges::all_of(node->inputs, is_constant);
    if (is_fixed) constant_nodes.insert(node);

    for (const auto& source : node->sources) {
      const auto [place, is_new] = entries_.try_emplace(source->name);
      Entry& entry = place->second;
      if (is_new) entry = {.op = source->op, .flops = count_at(source->flops, sizes)};
      if (is_fixed) continue;
      entry.is_constant = false;
      entry.only_moves = entry.only_moves && node->has(Trait::Movement);
      entry.loops = entry.loops || node->has(Trait::Reduction) || node->primitive->element == nullptr;
      entry.suppresses = entry.suppresses || node->is(ops::kSuppressOverlaps);
    }
  }
}

}  // namespace eaves::explain
