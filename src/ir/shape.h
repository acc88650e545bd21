#pragma once

#include "ir/expr.h"

namespace eaves {

/// Sizes, each an integer or an expression over the sizes of the model's inputs.
using Shape = std::vector<Expr>;

/// A position in a tensor: one expression for each axis.
using Index = std::vector<Expr>;

struct TensorType {
  DType dtype = DType::Float32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const TensorType&) const = default;
};

Shape to_shape(const Dims& dims);
/// Nothing if a size is symbolic.
std::optional<Dims> static_dims(const Shape& shape);
Dims evaluate(const Shape& shape, const Bindings& symbols);
Shape substitute(const Shape& shape, const Substitution& symbols);

Expr product(std::span<const Expr> sizes);
Shape row_major_strides(const Shape& shape);
Expr dot(std::span<const Expr> index, std::span<const Expr> strides);

/// Between an index and its position in row-major order.
Expr flatten(const Index& index, const Shape& shape);
Index unflatten(const Expr& position, const Shape& shape);

/// A variable for each axis, named `prefix`0, `prefix`1 and so on. Names of index variables start with '%'.
Index index_variables(std::string_view prefix, const Shape& shape);

std::string to_string(const Shape& shape);
std::string to_string(const TensorType& type);

}  // namespace eaves
