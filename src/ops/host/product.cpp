#include "ops/host/product.h"

#include <cstring>
#include <memory>

#include "base/math.h"

#ifdef __x86_64__
#define EAVES_FOR_EACH_PROCESSOR __attribute__((target_clones("avx2", "default")))
#else
#define EAVES_FOR_EACH_PROCESSOR
#endif

namespace eaves::ops {
namespace {

constexpr int kLanes = 4;
using Vector = double __attribute__((vector_size(kLanes * sizeof(double))));

// A patch of sums fills 12 of 16 vector registers.
constexpr int kPatchRows = 4;
constexpr int kPatchVectors = 3;
constexpr int kPatchColumns = kPatchVectors * kLanes;

// A tile's operands fit the second cache. Rows span an odd number of cache lines, so that they share no sets.
constexpr int64_t kTileRows = 256;
constexpr int64_t kTileColumns = 168;
constexpr int64_t kTileDepth = 136;

/// What lies beyond a ragged tile's edges is left from earlier tiles: it is multiplied, and never stored.
struct alignas(64) Scratch {
  double left[kTileRows][kTileDepth];
  double right[kTileDepth][kTileColumns];
  double sums[kTileRows][kTileColumns];
};

EAVES_FOR_EACH_PROCESSOR void accumulate_patch(Scratch& scratch, int64_t row, int64_t column, int64_t depth) {
  Vector sums[kPatchRows][kPatchVectors];
  for (int i = 0; i < kPatchRows; ++i)
    for (int j = 0; j < kPatchVectors; ++j)
      std::memcpy(&sums[i][j], &scratch.sums[row + i][column + j * kLanes], sizeof(Vector));
  for (int64_t k = 0; k < depth; ++k) {
    for (int j = 0; j < kPatchVectors; ++j) {
      Vector right;
      std::memcpy(&right, &scratch.right[k][column + j * kLanes], sizeof right);
      for (int i = 0; i < kPatchRows; ++i) sums[i][j] += scratch.left[row + i][k] * right;
    }
  }
  for (int i = 0; i < kPatchRows; ++i)
    for (int j = 0; j < kPatchVectors; ++j)
      std::memcpy(&scratch.sums[row + i][column + j * kLanes], &sums[i][j], sizeof(Vector));
}

}  // namespace

int64_t Tiling::count() const { return ceil_div(rows, kTileRows) * ceil_div(columns, kTileColumns); }

Tile Tiling::tile(int64_t number) const {
  const int64_t across = ceil_div(columns, kTileColumns);
  return {Range::piece(number / across, kTileRows, rows), Range::piece(number % across, kTileColumns, columns)};
}

RowReader matrix_rows(const float* elements, int64_t row_stride, int64_t column_stride) {
  return [=](int64_t row, Range columns, double* into) {
    const float* from = elements + row * row_stride + columns.first * column_stride;
    for (int64_t i = 0; i < columns.count; ++i) into[i] = from[i * column_stride];
  };
}

void multiply(const Tile& tile, int64_t depth, const RowReader& left, const RowReader& right,
              const std::function<void(int64_t row, const double* sums)>& store) {
  thread_local const auto owned = std::make_unique<Scratch>();
  Scratch& scratch = *owned;
  for (int64_t i = 0; i < round_up(tile.rows.count, kPatchRows); ++i) std::ranges::fill(scratch.sums[i], 0);
  for (int64_t slab = 0; slab < ceil_div(depth, kTileDepth); ++slab) {
    const Range ks = Range::piece(slab, kTileDepth, depth);
    for (int64_t i = 0; i < tile.rows.count; ++i) left(tile.rows.first + i, ks, scratch.left[i]);
    for (int64_t k = 0; k < ks.count; ++k) right(ks.first + k, tile.columns, scratch.right[k]);
    for (int64_t column = 0; column < tile.columns.count; column += kPatchColumns)
      for (int64_t row = 0; row < tile.rows.count; row += kPatchRows) accumulate_patch(scratch, row, column, ks.count);
  }
  for (int64_t i = 0; i < tile.rows.count; ++i) store(tile.rows.first + i, scratch.sums[i]);
}

}  // namespace eaves::ops
