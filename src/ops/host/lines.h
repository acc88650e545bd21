// What host loops along one axis share.
#pragma once

#include <cmath>

#include "base/elements.h"
#include "ir/scalar.h"

namespace eaves::ops {

inline Scalar read_scalar(const Tensor& tensor, int64_t at) {
  if (is_float(tensor.dtype())) return {.real = read_real(tensor.dtype(), tensor.data(), at)};
  return {.integer = read_integer(tensor.dtype(), tensor.data(), at)};
}

inline void write_scalar(Tensor& tensor, int64_t at, Scalar value) {
  if (is_float(tensor.dtype())) return write_real(tensor.dtype(), tensor.mutable_data(), at, value.real);
  write_integer(tensor.dtype(), tensor.mutable_data(), at, value.integer);
}

/// A total order, in which NaN is the largest number.
inline bool sorts_below(DType dtype, Scalar a, Scalar b) {
  if (is_float(dtype)) return a.real < b.real || (!std::isnan(a.real) && std::isnan(b.real));
  return dtype == DType::UInt64 ? std::less<uint64_t>()(a.integer, b.integer) : a.integer < b.integer;
}

/// A tensor as `count` lines of `length` elements along an axis.
struct Lines {
  int64_t count;
  int64_t length;
  int64_t stride;

  static Lines of(const Dims& shape, int64_t axis) {
    const int64_t stride = element_count({shape.begin() + axis + 1, shape.end()});
    return {element_count({shape.begin(), shape.begin() + axis}) * stride, shape[axis], stride};
  }

  /// The row-major position of element `k` of a line.
  int64_t at(int64_t line, int64_t k) const { return (line / stride * length + k) * stride + line % stride; }
};

}  // namespace eaves::ops
