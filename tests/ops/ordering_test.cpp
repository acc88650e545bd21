// The reference runs these primitives' host loops, and a GPU their expressions or decompositions. They must agree.
#include "ops/ordering.h"

#include <cmath>

#include "base/elements.h"
#include "ops/evaluator.h"
#include "ops/host/interpreter.h"
#include "ops/selection.h"
#include "support/graphs.h"

namespace eaves::ops {
namespace {

Tensors operands_of(const Node& node) {
  Tensors operands;
  for (const Value* input : node.inputs) operands.push_back(*input->constant);
  return operands;
}

testing::AssertionResult expression_agrees(const Value* result) {
  const Node& node = *result->producer;
  return are_close({interpret(node, operands_of(node), {})}, evaluate(node, operands_of(node)));
}

testing::AssertionResult decomposition_agrees(Graph& graph, const Value* result) {
  const Node& node = *result->producer;
  const size_t earlier = graph.outputs().size();
  for (Value* part : node.primitive->decompose(graph, node)) graph.add_output({}, part);
  const Tensors all = evaluate(graph, {});
  return are_close({all.begin() + static_cast<ptrdiff_t>(earlier), all.end()}, evaluate(node, operands_of(node)), 0);
}

TEST(Ordering, Cumulate) {
  Sketch g;
  for (const Op combiner : {Op::Add, Op::Mul})
    for (const int64_t axis : {0, 1, 2})
      EXPECT_TRUE(expression_agrees(cumulate(g, g.weights({3, 5, 2}), combiner, axis)));
}

TEST(Ordering, Scatter) {
  Sketch g;
  Value* each = g.add_constant(integers({3, 2}, {0, -1, 3, 3, 0, 1}));
  Value* rows = g.add_constant(integers({3, 1}, {2, -4, 2}));
  for (const std::optional<Op> combiner : {std::optional<Op>(), {Op::Add}, {Op::Mul}, {Op::Min}, {Op::Max}})
    for (Value* indices : {each, rows})
      EXPECT_TRUE(expression_agrees(scatter(g, g.weights({4, 3}), indices, g.weights({3, 2}), 0, combiner)));
}

TEST(Ordering, TopK) {
  Sketch g;
  Value* x = g.add_constant(floats({2, 6}, {1, NAN, 3, 1, NAN, -HUGE_VAL, 2, 2, 0, 2, -0.0, 5}));
  for (const bool largest : {false, true}) {
    EXPECT_TRUE(decomposition_agrees(g, top_k(g, x, 1, 5, largest)));
    EXPECT_TRUE(decomposition_agrees(g, top_k(g, x, 0, 1, largest)));
  }
}

TEST(Ordering, TopKOfLongLinesWithTies) {
  for (const DType dtype : {DType::Float32, DType::Float16, DType::Int8, DType::Int64, DType::UInt64}) {
    Dims values(300);
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = i * i * i % 41 - 20;
    const Tensor tensor = is_float(dtype)
                              ? tensor_of_reals(dtype, {150, 2}, std::vector<double>(values.begin(), values.end()))
                              : tensor_of_integers(dtype, {150, 2}, values);
    Sketch g;
    Value* x = g.add_constant(tensor);
    for (const int64_t count : {0, 1, 12, 150})
      for (const bool largest : {false, true}) EXPECT_TRUE(decomposition_agrees(g, top_k(g, x, 0, count, largest)));
  }
}

TEST(Ordering, TruePositions) {
  Sketch g;
  for (const int64_t size : {0, 1, 2, 7, 8, 100})
    EXPECT_TRUE(
        decomposition_agrees(g, true_positions(g, g.add_constant(random_tensor(DType::Bool, {size}, size))).rows));
}

}  // namespace
}  // namespace eaves::ops
