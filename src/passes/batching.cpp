#include "passes/batching.h"

#include <algorithm>

#include "base/fail.h"
#include "ops/elementwise.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/selection.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// Sends a primitive's loads to one run of its batched operands.
class RunOperands final : public Operands {
 public:
  RunOperands(ops::Reader& at, std::span<const Batch> operands, Expr run)
      : at_(at), operands_(operands), run_(std::move(run)) {}

  Expr load(size_t operand, const Index& index, const Expr& guard) override {
    const Batch& batch = operands_[operand];
    const Index place = batch.is_shared ? index : prepended(run_, index);
    if (const Node* formula = produced_by(batch.value, ops::kGenerate))
      return ops::call(ops::function_of(*formula), place);
    return at_(batch.value, place, guard);
  }

  Expr reduce(Op /*combiner*/, const Shape& /*extents*/, const std::function<Expr(const Index&)>& /*body*/) override {
    broken("only a reduction reduces");
  }

 private:
  ops::Reader& at_;
  std::span<const Batch> operands_;
  Expr run_;
};

bool works_along_an_axis(const Node& node) {
  return node.is(ops::kTopK) || node.is(ops::kArgReduce) || node.is(ops::kSoftmax) || node.is(ops::kCumulate);
}

/// Runs with the same boxes become classes, and others become images.
Value* suppression(Graph& graph, const Node& node, std::span<const Batch> operands, const Shape& shape) {
  const Shape& scores = node.inputs[1]->shape();
  if (scores[0] != 1 || operands[1].is_shared || !std::ranges::all_of(operands.subspan(2), &Batch::is_shared))
    return nullptr;
  std::vector<Value*> inputs;
  for (const Batch& operand : operands) inputs.push_back(operand.value);
  if (operands[0].is_shared) {
    inputs[1] = ops::reshape(graph, inputs[1], {1, shape[0] * scores[1], scores[2]});
  } else {
    inputs[0] = ops::reshape(graph, inputs[0], {shape[0], scores[2], 4});
    inputs[1] = ops::reshape(graph, inputs[1], {shape[0], scores[1], scores[2]});
  }
  return ops::reshape(graph, with_inputs(graph, node, inputs), shape);
}

Value* by_formula(Graph& graph, const Node& node, std::span<const Batch> operands, const Shape& shape) {
  Value* result = ops::indexed(graph, shape, [&](ops::Reader& at, const Index& i) {
    RunOperands run(at, operands, i[0]);
    return node.primitive->element(node, {i.begin() + 1, i.end()}, run);
  });
  const Node& formula = *result->producer;
  return formula.inputs.empty() ? ops::generate(graph, shape, ops::function_of(formula)) : result;
}

}  // namespace

Shape prepended(const Expr& first, Shape rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

bool can_batch(const Node& node) {
  if (node.is(ops::kSuppressOverlaps) || node.is(ops::kReduce) || works_along_an_axis(node)) return true;
  return node.primitive->element != nullptr && !node.has(Trait::Reduction) &&
         (node.is(ops::kResize) || node.is(ops::kReshape) || is_proven(node));
}

Value* batched(Graph& graph, const Node& node, std::span<const Batch> operands, const Expr& count) {
  const Shape shape = prepended(count, node.output()->shape());
  Value* first = operands[0].value;
  if (node.is(ops::kSuppressOverlaps)) return suppression(graph, node, operands, shape);
  if (node.is(ops::kReshape) && (produced_by(first, ops::kGenerate) == nullptr || !is_proven(node)))
    return ops::reshape(graph, first, shape);
  if (works_along_an_axis(node)) {
    Attributes attributes = node.attributes;
    attributes.set("axis", ops::axis_of(node) + 1);
    return graph.add_node(*node.primitive, {first}, attributes)->output();
  }
  if (node.is(ops::kReduce)) {
    Dims axes = ops::axes_of(node);
    for (int64_t& axis : axes) ++axis;
    return ops::reduce(graph, first, ops::reduction_of(node), axes);
  }
  if (node.is(ops::kResize)) {
    ops::Resizing resizing = ops::Resizing::of(node);
    resizing.shape = shape;
    resizing.coordinates = prepended(Expr::argument(0, DType::Int64), resizing.coordinates);
    return ops::resize(graph, first, resizing);
  }
  return by_formula(graph, node, operands, shape);
}

}  // namespace eaves::passes
