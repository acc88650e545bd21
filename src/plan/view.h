#pragma once

#include "ir/shape.h"

namespace eaves {

/// Every buffer starts at a multiple of this, and may be a caller's, which must too.
inline constexpr int64_t kBufferAlignment = 16;

/// How a kernel would like a tensor to be stored.
struct Layout {
  /// The axes from outermost to innermost: {0, 2, 3, 1} is channels last.
  Dims order;
  /// Each run of the innermost axis starts at a multiple of this many bytes. The padding holds anything.
  int64_t row_alignment = 1;

  static Layout row_major(int rank, int64_t row_alignment = 1);
  static Layout channels_last(int rank, int64_t row_alignment = 1);

  bool operator==(const Layout&) const = default;
};

/// Where a tensor's elements are. Strides and the offset count elements.
struct View {
  int buffer = -1;
  DType dtype = DType::Float32;  ///< As stored, which may be narrower than the graph's type.
  Shape shape;
  Shape strides;
  Expr offset;

  /// A whole buffer in the given layout.
  static View of(int buffer, DType dtype, const Shape& shape, const Layout& layout);

  /// Whether the layout's innermost axis is contiguous and its rows are aligned. Outer strides may be wider, as they
  /// are in a part of a concatenation. Axes of size 1 have any stride.
  bool conforms_to(const Layout& layout) const;
  /// Whether it is row-major, without gaps.
  bool is_dense() const;
  /// The power of two, at most kBufferAlignment, that is known to divide the first element's address.
  int64_t alignment() const;

  bool operator==(const View&) const = default;
};

/// All but the buffer and the offset, of which only the alignment shows: what a kernel's code can depend on.
std::string to_string(const View& view);

}  // namespace eaves
