// The matrix product behind the host's convolutions: blocked, and summed in double precision.
#pragma once

#include <functional>

#include "ops/host/range.h"

namespace eaves::ops {

struct Tile {
  Range rows;
  Range columns;
};

/// Cuts a product's result into tiles of the size that multiply() takes.
struct Tiling {
  int64_t rows = 0;
  int64_t columns = 0;

  int64_t count() const;
  Tile tile(int64_t number) const;
};

/// Gives part of a row of a matrix, which need not exist in memory.
using RowReader = std::function<void(int64_t row, Range columns, double* into)>;

RowReader matrix_rows(const float* elements, int64_t row_stride, int64_t column_stride);

/// Computes one tile of left [rows, depth] times right [depth, columns], and hands each of its rows to `store`.
/// Each sum runs in order of depth, so the result is the same on every machine.
void multiply(const Tile& tile, int64_t depth, const RowReader& left, const RowReader& right,
              const std::function<void(int64_t row, const double* sums)>& store);

}  // namespace eaves::ops
