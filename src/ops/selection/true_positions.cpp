#include <bit>

#include "base/elements.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/indexed.h"
#include "ops/ordering.h"
#include "ops/selection.h"

namespace eaves::ops {
namespace {

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const Value& flags = *node.inputs[0];
  require(flags.dtype() == DType::Bool && flags.rank() == 1, "flags must be a bool vector, not {}",
          to_string(flags.type));
  return {{DType::Int64, flags.shape()}, {DType::Int64, {}}};
}

/// True flag i comes after all the prefixes that hold at most i. A binary search counts those.
std::vector<Value*> decompose(Graph& graph, const Node& node) {
  const Expr size = node.inputs[0]->shape()[0];
  Value* ones = map(graph, [](const Expr& flag) { return cast(DType::Int32, flag); }, node.inputs[0]);
  Value* prefixes = cumulate(graph, ones, Op::Add, 0);
  Value* positions = indexed(graph, {size}, [&](Reader& at, const Index& i) {
    Expr found = 0;
    for (auto step = std::bit_floor<uint64_t>(std::min(size->range.max, kMaxSize)); step > 0; step /= 2) {
      const Index last = {found + step - 1};
      const Expr is_before = less(last[0], size) & less_equal(cast(DType::Int64, at.padded(prefixes, last)), i[0]);
      found = select(is_before, found + step, found);
    }
    return select(less(found, size), found, 0);
  });
  Value* count = indexed(
      graph, {}, [&](Reader& at, const Index& /*i*/) { return cast(DType::Int64, at.padded(prefixes, {size - 1})); });
  return {positions, count};
}

std::vector<Tensor> run(const Node& /*node*/, std::span<const Tensor> inputs, const Bindings& /*sizes*/) {
  const Tensor& flags = inputs[0];
  Tensor positions(DType::Int64, flags.shape());
  int64_t count = 0;
  for (int64_t at = 0; at < flags.shape()[0]; ++at)
    if (flags.data<uint8_t>()[at] != 0) positions.mutable_data<int64_t>()[count++] = at;
  return {positions, tensor_of_integers(DType::Int64, {}, std::array{count})};
}

}  // namespace

const Primitive kTruePositions{.name = "true_positions", .infer = infer, .decompose = decompose, .evaluate = run};

Selection true_positions(Graph& graph, Value* flags) {
  const Node* node = graph.add_node(kTruePositions, {flags});
  return {node->outputs[0], node->outputs[1]};
}

}  // namespace eaves::ops
