#include <algorithm>
#include <unordered_map>

#include "base/flat_map.h"
#include "base/hash.h"
#include "base/text.h"
#include "ir/sweep.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// Larger constants count as equal only if they share their elements: reading all weights would cost more than it
/// finds.
constexpr size_t kMostBytesCompared = 256;

std::string key_of(const Tensor& tensor) {
  std::string key = text("{}{}", to_string(tensor.dtype()), to_string(tensor.shape()));
  if (tensor.byte_size() > kMostBytesCompared) return key + text("{}", static_cast<const void*>(tensor.data()));
  return key.append(tensor.data<char>(), tensor.byte_size());
}

bool merge_constants(Graph& graph) {
  std::unordered_map<std::string, Value*> firsts;
  FlatSet<const Value*> seen;
  bool changed = false;
  for (const Node* node : Sweep(graph)) {
    for (Value* input : node->inputs) {
      if (!input->constant || !seen.insert(input)) continue;
      Value* first = firsts.emplace(key_of(*input->constant), input).first->second;
      changed |= first != input;
      graph.replace(input, first);
    }
  }
  return changed;
}

uint64_t hash_of(const Node& node) {
  uint64_t hash = std::hash<const void*>{}(node.primitive);
  for (const Value* input : node.inputs) hash = hash_combine(hash, std::hash<const void*>{}(input));
  // Thousands of nodes may differ only here, such as the slices of one tensor.
  const auto add = [&](const Expr& expr) { hash = hash_combine(hash, expr->hash); };
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* expr = std::get_if<Expr>(&attribute)) add(*expr);
    if (const auto* shape = std::get_if<Shape>(&attribute)) std::ranges::for_each(*shape, add);
  }
  return hash;
}

}  // namespace

bool merge_duplicates(Graph& graph) {
  const bool merged_constants = merge_constants(graph);
  FlatMap<uint64_t, const Node*> firsts;
  const auto earlier_twin = [&](Graph& /*graph*/, const Node& node) -> std::vector<Value*> {
    if (!node.regions.empty()) return {};
    // Other nodes of the same hash are under the keys after it.
    for (uint64_t key = hash_of(node);; ++key) {
      const auto [other, is_new] = firsts.emplace(key, &node);
      if (is_new) return {};
      if (other->is(*node.primitive) && other->inputs == node.inputs && other->attributes == node.attributes)
        return other->outputs;
    }
  };
  return rewrite(graph, earlier_twin) || merged_constants;
}

}  // namespace eaves::passes
