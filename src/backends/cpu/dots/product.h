// The product of words. A block of a panel stays in the first cache while all rows pass, and the next is fetched.
#pragma once

#include "backends/cpu/dots/words.h"

namespace eaves::cpu::EAVES_DOTS {

inline constexpr int64_t kDepthBlock = kPanel > 16 ? 96 : 256;

/// Rows of A against a block of one panel. The pointers move on with each tile.
struct Strip {
  const std::byte* const* a;
  int64_t a_offset;  ///< In bytes, from the start of each row.
  const Word* b;
  int64_t depth, columns;
  const Word* start;  ///< May be null.
  int64_t start_pitch;
  Word* sums;
  int64_t pitch;
  const std::byte* ahead;
  int64_t fetch_step =
      0;  ///< How far `ahead` moves for each word. Fetches that come in bursts would hold up the loads.
};

template <AddProducts kAdd, int kRows, int kVectors>
EAVES_INLINE void multiply_tile(Strip& strip) {
  Words sums[kRows][kVectors];
  const std::byte* a[kRows];
  EAVES_UNROLLED for (int r = 0; r < kRows; ++r) {
    a[r] = strip.a[r] + strip.a_offset + strip.depth * kWordBytes;
    EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] =
        strip.start != nullptr ? load<Words>(strip.start + r * strip.start_pitch + v * kLanes) : Words{};
  }

  const Word* b = strip.b;
  const std::byte* ahead = strip.ahead;
  const int64_t fetch_step = strip.fetch_step;
  int64_t at = -strip.depth * kWordBytes;
  do {
    __builtin_prefetch(ahead, 0, 2);
    Words weights[kVectors];
    EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] = load<Words>(b + v * kLanes);
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r) {
      const Words factors = in_all_lanes(load<uint32_t>(a[r] + at));
      EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) kAdd(factors, weights[v], sums[r][v]);
    }
    b += kPanel;
    ahead += fetch_step;
  } while ((at += kWordBytes) != 0);
  strip.ahead = ahead;

  Word* row = strip.sums;
  const int64_t pitch = strip.pitch;
  EAVES_UNROLLED for (int r = 0; r < kRows; ++r, row += pitch) {
    EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) store(sums[r][v], row + v * kLanes);
  }
}

/// Computes `tiles` tiles of `height` rows each, by the smallest kernel that holds one.
template <AddProducts kAdd, int kRows = kRowsAtOnce, int kVectors = kPanelVectors>
__attribute__((noinline)) void multiply_tiles(Strip& __restrict strip, int64_t height, int64_t tiles) {
  if constexpr (kRows > 1)
    if (height < kRows) return multiply_tiles<kAdd, kRows - 1, kVectors>(strip, height, tiles);
  if constexpr (kVectors > 1)
    if (strip.columns <= (kVectors - 1) * kLanes)
      return multiply_tiles<kAdd, kRows, kVectors - 1>(strip, height, tiles);
  for (; tiles > 0; --tiles) {
    multiply_tile<kAdd, kRows, kVectors>(strip);
    strip.a += kRows;
    strip.sums += kRows * strip.pitch;
    if (strip.start != nullptr) strip.start += kRows * strip.start_pitch;
  }
}

/// Meanwhile fetches `upcoming` words from the strip's `ahead` on.
template <AddProducts kAdd>
void multiply_strip(Strip strip, int64_t rows, int64_t upcoming) {
  constexpr int64_t kLineBytes = 64;
  // A low tile waits for its few sums, so the rows are shared out evenly.
  const int64_t tiles = (rows + kRowsAtOnce - 1) / kRowsAtOnce;
  strip.fetch_step = least(upcoming * kWordBytes / (tiles * strip.depth) + 1, kLineBytes);
  if (rows % tiles > 0) multiply_tiles<kAdd>(strip, rows / tiles + 1, rows % tiles);
  multiply_tiles<kAdd>(strip, rows / tiles, tiles - rows % tiles);
}

EAVES_INLINE const Word* weights_at(const WordProduct& product, int64_t word, int64_t column) {
  return product.b + (column / kPanel * product.depth + word) * kPanel + column % kPanel;
}

/// The part of a product from `first` on along the depth, and from `column` on. It goes on from the parts before it.
EAVES_INLINE Strip strip_of(const WordProduct& product, int64_t first, int64_t depth, int64_t column) {
  const Word* const b = weights_at(product, first, column);
  const Word* const start = first > 0 ? product.sums : product.start;
  return {.a = product.a,
          .a_offset = first * kWordBytes,
          .b = b,
          .depth = depth,
          .columns = least(kPanel, product.columns - column),
          .start = start != nullptr ? start + column : nullptr,
          .start_pitch = first > 0 ? product.pitch : 0,
          .sums = product.sums + column,
          .pitch = product.pitch,
          .ahead = reinterpret_cast<const std::byte*>(b + depth * kPanel)};
}

/// Cuts a length into the fewest nearly equal parts of at most `most`, and calls `action(first, count)` with each.
template <class Action>
EAVES_INLINE void for_each_block(int64_t length, int64_t most, const Action& action) {
  for (int64_t left = (length + most - 1) / most, first = 0; left > 0; --left) {
    const int64_t count = (length - first) / left;
    action(first, count);
    first += count;
  }
}

template <AddProducts kAdd>
void multiply(const WordProduct& product) {
  for (int64_t column = 0; column < product.columns; column += kPanel)
    for_each_block(product.depth, kDepthBlock, [&](int64_t first, int64_t depth) {
      multiply_strip<kAdd>(strip_of(product, first, depth, column), product.rows, depth * kPanel);
    });
}

}  // namespace eaves::cpu::EAVES_DOTS
