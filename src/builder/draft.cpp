#include "builder/draft.h"

#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "plan/interpreted.h"

namespace eaves::builder {

bool has_planned_regions(const Node& node) { return node.has(Trait::ControlFlow) && !ops::reads_sizes_inside(node); }

bool Draft::takes_any_view(const Node& node) const {
  return is_compute(node) && backend_of(node).takes_any_view() && !runs_own_loop(backend_of(node), node);
}

Value* Draft::add_copy(Value* value, int to, const Sources& sources) {
  graph.set_origin(sources);
  Value* result = ops::copy(graph, value);
  device[result->producer] = to;
  return result;
}

}  // namespace eaves::builder
