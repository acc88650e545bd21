// Tensors defined by a formula over their indices: the way by which rare operators reach every back end.
#pragma once

#include "ir/graph.h"

namespace eaves::ops {

/// An element of a tensor of "shape" is "function", whose Arguments are the axes' indices and whose Loads read the
/// operands. A Load gives 0 where its guard is false, and otherwise fails the run if it lies outside its operand.
extern const Primitive kIndexed;
/// The same, combined by "combiner" over all indices within "extents". Those are the function's further Arguments.
extern const Primitive kIndexedReduce;

/// How a formula reads tensors. Those that it reads become the node's operands.
class Reader {
 public:
  /// The element at `index`, which must exist where `wanted` holds. Elsewhere it is 0.
  Expr operator()(Value* tensor, const Index& index, const Expr& wanted = Expr::boolean(true));
  /// The element at `index`, or 0 outside the tensor.
  Expr padded(Value* tensor, const Index& index);

  const std::vector<Value*>& operands() const { return operands_; }

 private:
  std::vector<Value*> operands_;
};

/// `indexed(graph, {n}, [&](Reader& at, const Index& i) { return at(matrix, {i[0], i[0]}); })` is a diagonal.
Value* indexed(Graph& graph, Shape shape, const std::function<Expr(Reader& at, const Index& i)>& formula);

/// `combiner` is one that Expr::reduce takes, and `k` runs over `extents`.
Value* indexed_reduce(Graph& graph, Shape shape, Op combiner, Shape extents,
                      const std::function<Expr(Reader& at, const Index& i, const Index& k)>& formula);

/// An index or a shape with the entry for one axis replaced.
inline Index with_axis(Index index, int64_t axis, const Expr& entry) {
  index[axis] = entry;
  return index;
}

/// An integer as an index along an axis, negative ones counting from its end.
inline Expr from_either_end(const Expr& integer, const Expr& size) {
  const Expr index = cast(DType::Int64, integer);
  return select(less(index, 0), index + size, index);
}

}  // namespace eaves::ops
