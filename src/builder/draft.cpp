#include "builder/draft.h"

#include "ops/elementwise.h"

namespace eaves::builder {

Value* Draft::add_copy(Value* value, int to, const Sources& sources) {
  graph.set_origin(sources);
  Value* result = ops::copy(graph, value);
  device[result->producer] = to;
  return result;
}

}  // namespace eaves::builder
