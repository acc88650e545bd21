// Small phrases of primitives that several families of operators use.
#pragma once

#include "formats/onnx/lowering/operator.h"

namespace eaves::onnx {

/// first, first + 1, ... end - 1
Dims axis_range(int64_t first, int64_t end);

/// A scalar that holds an expression of constants and sizes.
Value* scalar_of(Graph& graph, const Expr& value);

// These add no node where there is nothing to change.
Value* reshaped(Graph& graph, Value* input, Shape shape);
Value* converted(Graph& graph, Value* input, DType dtype);
Value* without_axes(Graph& graph, Value* input, const Dims& axes);

/// The type to compute in: float32 for 16-bit floats, and otherwise `dtype` itself.
DType working_type(DType dtype);
Value* widened(Graph& graph, Value* input);
Expr widened(const Expr& element);

/// Whether `shape` broadcasts to `target` without changing it, or may if free sizes turn out so.
bool broadcasts_to(const Shape& shape, const Shape& target);

/// Whether two sizes are known to differ, whatever the free sizes are.
inline bool differ(const Expr& a, const Expr& b) { return always(!equal(a, b)); }

/// The lowering of an operator that applies a formula to each element of its input...
Lowering each_element(Expr (*formula)(const Expr& x));
/// ...that must be floating-point, and is widened for the formula's intermediate values...
Lowering each_real(Expr (*formula)(const Expr& x));
Lowering each_real(Expr (*formula)(const Expr& x, const Call& call));
/// ...or to each pair of elements of two inputs of one type.
Lowering each_pair(Expr (*formula)(const Expr& a, const Expr& b));

/// Refuses inputs of different types.
void require_one_type(std::span<Value* const> inputs);

}  // namespace eaves::onnx
