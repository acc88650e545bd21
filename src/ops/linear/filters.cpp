#include "ops/filters.h"

#include "base/elements.h"
#include "ops/matmul.h"
#include "ops/window.h"

namespace eaves::ops {

std::optional<Filters> Filters::of(const Node& node) {
  if (!node.is(kConv) && !(node.is(kMatMul) && node.inputs[1]->rank() == 2)) return std::nullopt;
  const std::optional<Dims> shape = static_dims(node.inputs[1]->shape());
  if (!shape || element_count(*shape) == 0) return std::nullopt;
  const int axis = node.is(kConv) || transposes_b(node) ? 0 : 1;
  return Filters{*shape, axis, (*shape)[axis]};
}

}  // namespace eaves::ops
