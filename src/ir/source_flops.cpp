#include "ir/source_flops.h"

#include <unordered_set>

namespace eaves {
namespace {

double flops_of_unseen(const Graph& graph, const Bindings& sizes, std::unordered_set<const SourceNode*>& seen) {
  double flops = 0;
  for (const Node* node : graph.nodes()) {
    for (const auto& source : node->sources)
      if (seen.insert(source.get()).second) flops += count_at(source->flops, sizes);
    for (const Graph& region : node->regions) flops += flops_of_unseen(region, sizes, seen);
  }
  return flops;
}

}  // namespace

double source_flops(const Graph& lowered, const Bindings& sizes) {
  std::unordered_set<const SourceNode*> seen;
  return flops_of_unseen(lowered, sizes, seen);
}

double count_at(const Expr& count, const Bindings& sizes) {
  Bindings mentioned;
  visit(count, [&](const Expr& part) {
    if (part.op() == Op::Symbol) mentioned[part->name] = sizes.contains(part->name) ? sizes.at(part->name) : 1;
  });
  return static_cast<double>(evaluate(count, mentioned));
}

}  // namespace eaves
