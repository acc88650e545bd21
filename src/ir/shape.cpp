#include "ir/shape.h"

#include "base/fail.h"

namespace eaves {

Shape to_shape(const Dims& dims) { return {dims.begin(), dims.end()}; }

std::optional<Dims> static_dims(const Shape& shape) {
  Dims dims;
  for (const Expr& size : shape) {
    if (!size.is_constant()) return std::nullopt;
    dims.push_back(size.value());
  }
  return dims;
}

Dims evaluate(const Shape& shape, const Bindings& symbols) {
  Dims dims;
  for (const Expr& size : shape) dims.push_back(evaluate(size, symbols));
  return dims;
}

Shape substitute(const Shape& shape, const Substitution& symbols) {
  Shape result;
  for (const Expr& size : shape) result.push_back(substitute(size, symbols));
  return result;
}

Expr product(std::span<const Expr> sizes) {
  Expr result = 1;
  for (const Expr& size : sizes) result = result * size;
  return result;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Expr dot(std::span<const Expr> index, std::span<const Expr> strides) {
  ensure(index.size() == strides.size(), "an index has one entry for each axis");
  Expr result = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) result = result + index[axis] * strides[axis];
  return result;
}

Expr flatten(const Index& index, const Shape& shape) { return dot(index, row_major_strides(shape)); }

Index unflatten(const Expr& position, const Shape& shape) {
  Index index(shape.size());
  Expr rest = position;
  for (size_t axis = shape.size(); axis-- > 1;) {
    index[axis] = floor_mod(rest, shape[axis]);
    rest = floor_div(rest, shape[axis]);
  }
  if (!shape.empty() && shape[0] != 1) index[0] = rest;
  return index;
}

Index index_variables(std::string_view prefix, const Shape& shape) {
  Index index;
  for (const Expr& size : shape) index.push_back(Expr::index(text("{}{}", prefix, index.size()), size));
  return index;
}

std::string to_string(const Shape& shape) {
  return text("[{}]", join(shape, ", ", [](const Expr& size) { return to_string(size); }));
}

std::string to_string(const TensorType& type) { return text("{}{}", to_string(type.dtype), to_string(type.shape)); }

}  // namespace eaves
