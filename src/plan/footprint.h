#pragma once

#include "plan/plan.h"

namespace eaves {

/// A view at known sizes. Like a view's, its positions count elements from the start of the buffer.
struct Footprint {
  Dims shape;
  Dims strides;
  int64_t offset = 0;
  int64_t element_bytes = 0;

  static Footprint of(const View& view, const Bindings& sizes);

  int64_t count() const;
  /// The lowest position, and one past the highest. Both are 0 if there are no elements.
  int64_t begin() const;
  int64_t end() const;
  /// Where the element is that comes `ordinal`th in row-major order.
  int64_t position(int64_t ordinal) const;
};

/// Whether two footprints in one buffer have a byte in common. Exact, except that strides so irregular as to defeat a
/// short search count as overlapping.
bool overlap(const Footprint& a, const Footprint& b);

/// Each symbol at one point of its range: `bindings_at(symbols, &SizeSymbol::opt)`.
Bindings bindings_at(std::span<const SizeSymbol> symbols, int64_t SizeSymbol::* point);

}  // namespace eaves
