#include "passes/formula.h"

#include <algorithm>

#include "ops/compose.h"
#include "ops/indexed.h"
#include "ops/selection.h"

namespace eaves::passes {
namespace {

/// An element may reach a node by several ways.
constexpr int kMostVisits = 1024;

}  // namespace

bool is_detector(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) { return node->is(ops::kSuppressOverlaps); });
}

Value* as_one_formula(Graph& graph, const Value& result, const NodeSet& inlined) {
  int visits = 0;
  Value* fused = ops::indexed(graph, result.shape(), [&](ops::Reader& at, const Index& i) {
    NodeSet seen;
    Sources sources;
    const auto boundary = [&](const Value& value, const Index& index, const Expr& guard) -> std::optional<Expr> {
      if ((&value != &result && !inlined.contains(value.producer)) || ++visits >= kMostVisits)
        return at(const_cast<Value*>(&value), index, guard);  // NOLINT(*-const-cast): the graph is ours to change.
      if (seen.insert(value.producer).second) std::ranges::copy(value.producer->sources, std::back_inserter(sources));
      return std::nullopt;
    };
    // Unlike the formula's own indices these have ranges, which settle most conditions.
    const Index variables = index_variables("%c", result.shape());
    Substitution arguments;
    for (size_t axis = 0; axis < i.size(); ++axis)
      if (!variables[axis].is_constant()) arguments[variables[axis]->name] = i[axis];
    const Expr element = ops::compose(result, variables, boundary);
    graph.set_origin(merged({}, sources));
    return substitute(element, arguments);
  });
  return visits < kMostVisits ? fused : nullptr;
}

}  // namespace eaves::passes
