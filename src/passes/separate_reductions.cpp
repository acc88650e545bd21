// A processor's vectors run along a reduction's results, or along its one axis, and its threads share the results.
// The largest element of a whole tensor, which dynamic quantisation asks for before every layer, offers none of these.
#include "passes/separate_reductions.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "passes/rewrite.h"

namespace eaves {
namespace {

constexpr int64_t kEnoughResults = 8, kManyTerms = 1 << 14;

Value* separated(Graph& graph, const Node& node, const Bindings& sizes) {
  // Narrower floats would be rounded twice, and so would the mean of integers.
  if (!node.is(ops::kReduce) || node.output()->dtype() != DType::Float32) return nullptr;
  const Shape& shape = node.inputs[0]->shape();
  int64_t results = evaluate(product(node.output()->shape()), sizes);
  if (results >= kEnoughResults || evaluate(product(shape), sizes) < kManyTerms) return nullptr;

  Dims inner;
  Dims outer;
  for (const int64_t axis : ops::axes_of(node)) (shape[axis] == 1 ? outer : inner).push_back(axis);
  for (; results < kEnoughResults && inner.size() > 1; inner.erase(inner.begin())) {
    results *= evaluate(shape[inner.front()], sizes);
    outer.push_back(inner.front());
  }
  if (inner.empty() || outer.empty()) return nullptr;
  std::ranges::sort(outer);
  const ops::Reduction reduction = ops::reduction_of(node);
  const auto as = [&](DType dtype, Value* value) {
    return ops::map(graph, [&](const Expr& x) { return cast(dtype, x); }, value);
  };
  // The parts of a sum are few but large, and may cancel.
  Value* parts = as(DType::Float64, ops::reduce(graph, node.inputs[0], reduction, inner));
  return as(DType::Float32, ops::reduce(graph, parts, reduction, outer));
}

}  // namespace

void separate_reductions(Graph& graph, const Bindings& sizes) {
  passes::rewrite(graph, [&](Graph& /*graph*/, const Node& node) { return separated(graph, node, sizes); });
}

}  // namespace eaves
