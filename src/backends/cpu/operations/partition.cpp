#include "backends/cpu/operations/partition.h"

#include <algorithm>

#include "base/math.h"

namespace eaves::cpu {

Partition::Partition(int64_t products, int64_t rows, int64_t columns, int64_t depth, Copies copies, int64_t panel,
                     const Kernels& kernels)
    : rows_(rows), columns_(columns), panel_(panel) {
  const int64_t tiles = ceil_div(rows, kTileRows);
  const int64_t panels = ceil_div(columns, panel_);
  // Fewer rows wait for B as long as these take to multiply.
  constexpr int64_t kFewestRows = 2 * kTileRows;
  const double operations =
      2.0 * static_cast<double>(products * std::max(rows, kFewestRows) * columns) * static_cast<double>(depth);
  const int64_t wanted = ceil_div(tasks_for(operations), products);
  const int64_t threads = std::min(wanted, ceil_div(thread_count(), products));

  // Each block of rows passes over all of B, and needs few rows to pay for that only if B is at hand.
  const bool is_b_cheap = copies != Copies::B && columns * depth <= kCachedFloats;
  const int64_t few_tiles = std::clamp<int64_t>(kCachedFloats / 8 / kTileRows / std::max<int64_t>(depth, 1), 8, 32);
  row_parts_ = ceil_div(tiles, is_b_cheap ? few_tiles : copies == Copies::B ? 48 : 17);
  column_parts_ = 1;
  // A thread that keeps its rows from layer to layer finds them in its own cache. That is worth reading all of B, if
  // there are enough rows to hide the wait. Otherwise the operand that all threads read had better be the smaller.
  by_rows_ = rows >= columns || (copies != Copies::B && rows >= threads * kFewestRows * kernels.lanes);
  if (by_rows_) {
    row_parts_ = std::min(tiles, round_up(std::max(row_parts_, is_b_cheap ? wanted : threads), threads));
    if (copies == Copies::Neither) column_parts_ = std::min(ceil_div(wanted, row_parts_), ceil_div(panels, 4));
  } else {
    column_parts_ = std::min(panels, copies == Copies::A ? threads : round_up(ceil_div(wanted, row_parts_), threads));
  }
  if (count() < threads) column_parts_ = std::min(panels, ceil_div(threads, row_parts_));
  if (count() < threads) row_parts_ = std::min(tiles, ceil_div(threads, column_parts_));
  row_unit_ = row_parts_ <= threads ? 1 : kTileRows;
}

Rectangle Partition::operator[](int64_t task) const {
  const Share down = Share::of(by_rows_ ? task / column_parts_ : task % row_parts_, row_parts_, rows_, row_unit_);
  const Share across = Share::of(by_rows_ ? task % column_parts_ : task / row_parts_, column_parts_, columns_, panel_);
  return {down.first, down.count, across.first, across.count};
}

}  // namespace eaves::cpu
