#include "model/expansion.h"

#include <unordered_map>

#include "base/ceilings.h"

namespace eaves::model {
namespace {

/// Lowering refuses to go this deep, and to recurse, with better words. So both count as nothing here.
constexpr int kDeepest = 400;

class Counter {
 public:
  explicit Counter(const Callees& callees_of) : callees_of_(callees_of) {}

  int64_t size_of(const Node& node, int depth) {
    int64_t size = 1;
    for (const Function* callee : callees_of_(node)) size += size_of(callee->body, depth + 1);
    for (const auto& [name, attribute] : node.attributes)
      if (const auto* subgraph = std::get_if<Subgraph>(&attribute)) size += size_of(**subgraph, depth + 1);
    return size;
  }

 private:
  int64_t size_of(const Graph& graph, int depth) {
    if (depth > kDeepest) return 0;
    if (const auto [known, is_new] = sizes_.emplace(&graph, 0); !is_new) return known->second;
    int64_t size = 0;
    for (const Node& node : graph.nodes) check_node_count(size += size_of(node, depth));
    return sizes_[&graph] = size;
  }

  const Callees& callees_of_;
  std::unordered_map<const Graph*, int64_t> sizes_;
};

}  // namespace

void check_expansion(std::span<const Node* const> nodes, const Callees& callees_of) {
  Counter counter(callees_of);
  int64_t size = 0;
  for (const Node* node : nodes) check_node_count(size += counter.size_of(*node, 0));
}

}  // namespace eaves::model
