// Small phrases of primitives that several families of operators use.
#pragma once

#include "ops/indexed.h"

namespace eaves::formats {

using ops::Reader;
using ops::with_axis;

/// The entries of a shape or an index from `first` on, and before `end`.
Shape part(const Shape& shape, int64_t first, int64_t end = INT64_MAX);
Shape joined(std::initializer_list<Shape> parts);

/// first, first + 1, ... end - 1
Dims axis_range(int64_t first, int64_t end);

/// A scalar that holds an expression of constants and sizes.
Value* scalar_of(Graph& graph, const Expr& value);

// These add no node where there is nothing to change.
Value* reshaped(Graph& graph, Value* input, Shape shape);
Value* converted(Graph& graph, Value* input, DType dtype);
Value* without_axes(Graph& graph, Value* input, const Dims& axes);

/// `size` elements along an axis, from `start` on.
Value* section(Graph& graph, Value* input, int64_t axis, const Expr& start, const Expr& size);
Value* flipped(Graph& graph, Value* input, int64_t axis);
Value* with_axis_moved(Graph& graph, Value* input, int64_t from, int64_t to);
/// A vector as a tensor of `rank` axes that lies along `axis`.
Value* along(Graph& graph, Value* vector, int64_t axis, int rank);
Value* zeros(Graph& graph, DType dtype, Shape shape);
/// Whichever is there, if the other is null.
Value* sum(Graph& graph, Value* a, Value* b);

/// NumPy's matmul: a vector is a row on the left and a column on the right, and that axis is dropped from the result.
Value* matrix_product(Graph& graph, Value* a, Value* b, Value* bias = nullptr, bool transpose_b = false);

/// Reverses the first `lengths[b]` elements along `time_axis`, for each b along `batch_axis`.
Value* reversed_sequences(Graph& graph, Value* input, Value* lengths, int64_t time_axis, int64_t batch_axis);

/// The classes that uniform `draws` [batch, samples] pick, given float32 `logits` [batch, classes].
Value* drawn_classes(Graph& graph, Value* logits, Value* draws, DType dtype);
/// Along one axis, the index of the element at a row-major position.
Expr coordinate_at(const Expr& position, const Shape& shape, const Expr& axis);

// These take axes that may be symbols.

/// Whether `axis` is one of `axes`, as a Bool.
Expr is_among(const Shape& axes, int64_t axis);
/// The entry of `entries` for `axis` if that is one of `axes`, and otherwise `fallback`.
Expr entry_for(int64_t axis, const Shape& axes, std::span<const Expr> entries, Expr fallback);
Shape without(const Shape& shape, const Shape& axes);
/// The sizes before an axis, of the axis, and after it, as three sizes.
Shape around(const Shape& shape, const Expr& axis);

/// The type to compute in: float32 for 16-bit floats, and otherwise `dtype` itself.
DType working_type(DType dtype);
Value* widened(Graph& graph, Value* input);
Expr widened(const Expr& element);

/// Whether `shape` broadcasts to `target` without changing it, or may if free sizes turn out so.
bool broadcasts_to(const Shape& shape, const Shape& target);

/// Whether two sizes are known to differ, whatever the free sizes are.
inline bool differ(const Expr& a, const Expr& b) { return always(!equal(a, b)); }
bool may_equal(const Shape& a, const Shape& b);

/// `size / divisor`, refusing a remainder. `what` completes "its...".
Expr exact_quotient(const Expr& size, const Expr& divisor, std::string_view what);

/// Refuses inputs of different types.
void require_one_type(std::span<Value* const> inputs);

}  // namespace eaves::formats
