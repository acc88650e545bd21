#include "formats/common/lowering.h"

#include <algorithm>

#include "base/ceilings.h"
#include "base/fail.h"
#include "base/flat_map.h"
#include "ir/sweep.h"
#include "ops/products.h"

namespace eaves::formats {
namespace {

Expr size_of(const model::Dimension& dimension, const std::string& input, size_t axis) {
  if (dimension.size) {
    require(*dimension.size <= kMaxSize, "axis {} of input '{}' has size {}, but the largest is {}", axis, input,
            *dimension.size, kMaxSize);
    return *dimension.size;
  }
  const std::string name = dimension.name.empty() ? text("{}[{}]", input, axis) : dimension.name;
  return Expr::symbol(name.starts_with('%') ? "\\" + name : name);
}

}  // namespace

Shape declared_shape(const model::Declaration& input) {
  check_rank(std::ssize(*input.shape));
  Shape shape;
  for (const model::Dimension& dimension : *input.shape) shape.push_back(size_of(dimension, input.name, shape.size()));
  return shape;
}

void count_flops(const Graph& graph) {
  FlatSet<const Node*> foldable;
  const auto is_fixed = [&](const Value* value) { return value->constant || foldable.contains(value->producer); };
  for (const Node* node : Sweep(graph)) {
    for (const Graph& region : node->regions) count_flops(region);
    if (std::ranges::all_of(node->inputs, is_fixed)) {
      foldable.insert(node);
    } else if (ops::sums_products(*node) && !node->sources.empty()) {
      // Lowering made the source mutable, and nobody else has seen it yet.
      Expr& flops = std::const_pointer_cast<SourceNode>(node->sources.front())->flops;
      flops = flops + node->primitive->flops(*node);
    }
  }
}

}  // namespace eaves::formats
