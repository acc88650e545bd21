#pragma once

#include <algorithm>
#include <cstdint>

namespace eaves::ops {

/// Consecutive positions.
struct Range {
  int64_t first = 0;
  int64_t count = 0;

  /// Piece `number` of `total` positions that are cut into pieces of `size`.
  static Range piece(int64_t number, int64_t size, int64_t total) {
    return {number * size, std::min(size, total - number * size)};
  }

  int64_t end() const { return first + count; }
};

}  // namespace eaves::ops
