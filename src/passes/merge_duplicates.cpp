#include <unordered_map>

#include "base/hash.h"
#include "base/text.h"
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
  bool changed = false;
  for (const Node* node : graph.nodes()) {
    for (Value* input : node->inputs) {
      Value* first = input->constant ? firsts.emplace(key_of(*input->constant), input).first->second : input;
      changed |= first != input;
      graph.replace(input, first);
    }
  }
  return changed;
}

uint64_t hash_of(const Node& node) {
  uint64_t hash = std::hash<const void*>{}(node.primitive);
  for (const Value* input : node.inputs) hash = hash_combine(hash, std::hash<const void*>{}(input));
  return hash;
}

}  // namespace

bool merge_duplicates(Graph& graph) {
  const bool merged_constants = merge_constants(graph);
  std::unordered_map<uint64_t, std::vector<const Node*>> seen;
  const auto earlier_twin = [&](Graph& /*graph*/, const Node& node) -> std::vector<Value*> {
    if (!node.regions.empty()) return {};
    std::vector<const Node*>& alike = seen[hash_of(node)];
    for (const Node* other : alike)
      if (other->is(*node.primitive) && other->inputs == node.inputs && other->attributes == node.attributes)
        return other->outputs;
    alike.push_back(&node);
    return {};
  };
  return rewrite(graph, earlier_twin) || merged_constants;
}

}  // namespace eaves::passes
