#pragma once

#include "ir/graph.h"

namespace eaves::ops {

/// Applies the expression "function" to operands broadcast as in NumPy. Its Argument i is operand i's element.
extern const Primitive kElementwise;
/// Has no operands: element i of a tensor of "shape" is "function" with the axes' indices as its Arguments.
extern const Primitive kGenerate;
/// Has no operands: a tensor of "shape" that holds the expressions "elements". Sizes become data this way.
extern const Primitive kSizes;

/// `function` may also mention size symbols.
Value* elementwise(Graph& graph, std::vector<Value*> inputs, const Expr& function);
Value* generate(Graph& graph, Shape shape, const Expr& function);
Value* sizes(Graph& graph, DType dtype, Dims shape, std::vector<Expr> elements);

/// An elementwise node written as a formula: `map(graph, [](Expr x, Expr y) { return x * y + 1; }, a, b)`.
template <class Formula, std::same_as<Value*>... Values>
Value* map(Graph& graph, const Formula& formula, Values... inputs) {
  return [&]<size_t... Slots>(std::index_sequence<Slots...>) {
    return elementwise(graph, {inputs...}, formula(Expr::argument(Slots, inputs->dtype())...));
  }(std::index_sequence_for<Values...>{});
}

/// An elementwise node that changes nothing: a place where storage may change its type, layout or device.
Value* copy(Graph& graph, Value* input);

const Expr& function_of(const Node& elementwise);

/// `function` with each Argument i replaced by `arguments[i]`.
Expr call(const Expr& function, std::span<const Expr> arguments);

/// Refuses shapes that cannot be broadcast together. Two different symbolic sizes are taken to be equal.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// The index into an operand of `shape` that a result's `index` reads.
Index broadcast_index(const Index& index, const Shape& shape);
/// The same, and also right where a symbolic size that differs from the `result`'s turns out to be 1.
Index broadcast_index(const Index& index, const Shape& shape, const Shape& result);
/// Whether `shape` can be broadcast to `result`, as a Bool.
Expr broadcasts_to(const Shape& shape, const Shape& result);

}  // namespace eaves::ops
