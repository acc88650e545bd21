#include "passes/separate_resizes.h"

#include <algorithm>

#include "ops/resize.h"
#include "passes/rewrite.h"

namespace eaves {
namespace {

/// With less, storing the lines costs what was saved in blending them.
constexpr int64_t kLeastGrowth = 2;

bool interpolates(const Expr& coordinate) { return is_float(coordinate.dtype()); }

Value* resized_in_turn(Graph& graph, Value* input, const ops::Resizing& whole, const Bindings& sizes) {
  const int64_t axis = std::ranges::find_if(whole.coordinates, interpolates) - whole.coordinates.begin();
  if (std::ranges::count_if(whole.coordinates, interpolates) < 2 ||
      evaluate(whole.shape[axis], sizes) < kLeastGrowth * evaluate(input->shape()[axis], sizes))
    return nullptr;

  const Expr in_place = Expr::argument(0, DType::Int64);
  ops::Resizing inner = whole;
  inner.shape[axis] = input->shape()[axis];
  inner.coordinates[axis] = in_place;
  ops::Resizing outer = whole;
  std::ranges::fill(outer.coordinates, in_place);
  outer.coordinates[axis] = whole.coordinates[axis];
  Value* lines = resized_in_turn(graph, input, inner, sizes);
  return ops::resize(graph, lines != nullptr ? lines : ops::resize(graph, input, inner), outer);
}

}  // namespace

void separate_resizes(Graph& graph, const Bindings& sizes) {
  passes::rewrite(graph, [&](Graph& into, const Node& node) -> Value* {
    // Another type would round the lines.
    if (!node.is(ops::kResize) || node.output()->dtype() != DType::Float32) return nullptr;
    return resized_in_turn(into, node.inputs[0], ops::Resizing::of(node), sizes);
  });
}

}  // namespace eaves
