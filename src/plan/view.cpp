#include "plan/view.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "base/fail.h"

namespace eaves {
namespace {

/// The fewest elements that make a multiple of `bytes`.
int64_t elements_in(int64_t bytes, DType dtype) { return bytes / std::gcd(bytes, byte_size(dtype, 1)); }

}  // namespace

Layout Layout::row_major(int rank, int64_t row_alignment) {
  Layout layout{.order = Dims(rank), .row_alignment = row_alignment};
  std::iota(layout.order.begin(), layout.order.end(), 0);
  return layout;
}

Layout Layout::channels_last(int rank, int64_t row_alignment) {
  Layout layout = row_major(rank, row_alignment);
  if (rank > 2) std::rotate(layout.order.begin() + 1, layout.order.begin() + 2, layout.order.end());
  return layout;
}

View View::of(int buffer, DType dtype, const Shape& shape, const Layout& layout) {
  ensure(layout.order.size() == shape.size(), "a layout orders each axis of its tensor");
  View view{.buffer = buffer, .dtype = dtype, .shape = shape, .strides = Shape(shape.size())};
  int64_t multiple = elements_in(layout.row_alignment, dtype);
  Expr stride = 1;
  for (auto axis = layout.order.rbegin(); axis != layout.order.rend(); ++axis) {
    view.strides[*axis] = stride;
    const Expr& size = shape[*axis];
    stride = stride * (known_divisor(size) % multiple == 0 ? size : ceil_div(size, multiple) * multiple);
    multiple = 1;
  }
  return view;
}

bool View::conforms_to(const Layout& layout) const {
  if (layout.order.size() != shape.size()) return false;
  const int64_t multiple = elements_in(layout.row_alignment, dtype);
  if (known_divisor(offset) % multiple != 0) return false;

  Expr inner_span = 1;
  for (auto axis = layout.order.rbegin(); axis != layout.order.rend(); ++axis) {
    if (shape[*axis] == 1) continue;
    const Expr& stride = strides[*axis];
    const bool fits = axis == layout.order.rbegin()
                          ? stride == 1
                          : known_divisor(stride) % multiple == 0 && !always(less(stride, inner_span));
    if (!fits) return false;
    inner_span = stride * shape[*axis];
  }
  return true;
}

bool View::is_dense() const {
  const Shape dense = row_major_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1 && strides[axis] != dense[axis]) return false;
  return true;
}

int64_t View::alignment() const {
  return std::gcd(known_divisor(offset) % kBufferAlignment * byte_size(dtype, 1), kBufferAlignment);
}

std::string to_string(const View& view) {
  return text("{}{} by {} at {}", to_string(view.dtype), to_string(view.shape), to_string(view.strides),
              view.alignment());
}

}  // namespace eaves
