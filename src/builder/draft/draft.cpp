#include "builder/draft/draft.h"

#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "plan/interpreted.h"

namespace eaves::builder {

bool has_planned_regions(const Node& node) { return node.has(Trait::ControlFlow) && !ops::reads_sizes_inside(node); }

bool Draft::takes_any_view(const Node& node) const {
  return is_compute(node) && backend_of(node).takes_any_view() && !runs_own_loop(backend_of(node), node);
}

DType Draft::operand_type(const Node& contraction, const Value& operand) const {
  const Multiply kind = multiply.at(&contraction);
  if (kind == Multiply::Fp16) return DType::Float16;
  return kind == Multiply::Bf16 && stores_bfloat16(contraction) ? DType::BFloat16 : operand.dtype();
}

/// A processor's kernels round operands as they copy them.
bool Draft::stores_bfloat16(const Node& node) const {
  const std::shared_ptr<Device> present = backend_of(node).device();
  return present == nullptr || !present->is_host();
}

Value* Draft::add_copy(Value* value, int to, const Sources& sources) {
  graph.set_origin(sources);
  Value* result = ops::copy(graph, value);
  device[result->producer] = to;
  return result;
}

}  // namespace eaves::builder
