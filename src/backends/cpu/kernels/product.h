// The matrix product. A is read where it lies, an element at a time, and multiplies a panel of B that stays in the
// first cache while all rows pass. Meanwhile the next panel is fetched, since weights mostly come from memory.
#pragma once

#include "backends/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace eaves::cpu::HWY_NAMESPACE {

/// As many as leave registers for a row of the panel: AVX2 has 16 of them, and AVX-512 and NEON 32.
inline constexpr int kPanelVectors = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4 ? 2 : 4;
inline constexpr int64_t kPanel = kPanelVectors * kLanes;
inline constexpr int64_t kDepthBlock = 512;
inline constexpr int64_t kLineFloats = 16;

/// Rows of A against a part of one panel.
struct Strip {
  const float* a;
  int64_t a_pitch;
  const float* b;
  int64_t depth, columns;
  Target out;
  const float* ahead;  ///< What is left to fetch of the next strip's B.
  const float* ahead_end;
};

HWY_INLINE void accumulate(Vector a, Vector b, Vector& sum) {
#if HWY_TARGET == HWY_AVX2
  // With a single register to spare, GCC would move the sums about, and some of them to the stack.
  asm("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

template <int kRows, int kVectors>
HWY_INLINE void finish_tile(Vector (&sums)[kRows][kVectors], const Target& out, int64_t row) {
  const auto each = [&](const auto& action) __attribute__((always_inline)) {
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r) {
      EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) action(sums[r][v], row + r, v * kLanes);
    }
  };
  const Target to = out;  // Stores through it could otherwise change it.
  if (to.bias != nullptr)
    each([&](Vector& sum, int64_t, int64_t column) { sum = hn::Add(sum, hn::LoadU(kFull, to.bias + column)); });
  if (to.residual != nullptr)
    each([&](Vector& sum, int64_t at, int64_t column) {
      sum = hn::Add(sum, hn::LoadU(kFull, to.residual + at * to.residual_pitch + column));
    });
  if (to.low != -kInfinity) each([&](Vector& sum, int64_t, int64_t) { sum = greater_or_second(all(to.low), sum); });
  if (to.high != kInfinity) each([&](Vector& sum, int64_t, int64_t) { sum = less_or_second(all(to.high), sum); });
  each([&](Vector& sum, int64_t at, int64_t column) { hn::StoreU(sum, kFull, to.data + at * to.pitch + column); });
}

template <int kRows, int kVectors>
HWY_INLINE void multiply_tile(Strip& strip, int64_t row) {
  Vector sums[kRows][kVectors];
  EAVES_UNROLLED for (int r = 0; r < kRows; ++r) {
    EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(kFull);
  }

  // What the tile ends with has the time of its loop to arrive.
  EAVES_UNROLLED for (int r = 0; r < kRows; ++r) {
    EAVES_UNROLLED for (int column = 0; column < kVectors * kLanes; column += kLineFloats) {
      __builtin_prefetch(strip.out.data + (row + r) * strip.out.pitch + column, 1);
      if (strip.out.residual != nullptr)
        __builtin_prefetch(strip.out.residual + (row + r) * strip.out.residual_pitch + column);
    }
  }

  const float* a[kRows];
  EAVES_UNROLLED for (int r = 0; r < kRows; ++r) a[r] = strip.a + (row + r) * strip.a_pitch;
  const float* b = strip.b;
  const auto step = [&](int k) __attribute__((always_inline)) {
    Vector weights[kVectors];
    EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] = hn::LoadU(kFull, b + k * kPanel + v * kLanes);
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r) {
      const Vector factor = hn::Set(kFull, a[r][k]);
      EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) accumulate(factor, weights[v], sums[r][v]);
    }
  };

  const auto advance = [&](int steps) __attribute__((always_inline)) {
    b += steps * kPanel;
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r) {
      a[r] += steps;
      asm("" : "+r"(a[r]));  // Or GCC keeps an offset for each row and step, on the stack.
    }
  };

  constexpr int kSteps = 4;
  constexpr int kFetches = HWY_MAX(kPanel / kLineFloats, 1) * 2;  // Two tiles fetch a strip.
  const float* ahead = strip.ahead < strip.ahead_end ? strip.ahead : b;
  int64_t left = strip.depth;
  for (; left >= kSteps; left -= kSteps, advance(kSteps)) {
    EAVES_UNROLLED for (int line = 0; line < kFetches; ++line, ahead += kLineFloats) __builtin_prefetch(ahead, 0, 2);
    EAVES_UNROLLED for (int k = 0; k < kSteps; ++k) step(k);
  }
  for (; left > 0; --left, advance(1)) step(0);
  if (strip.ahead < strip.ahead_end) strip.ahead = ahead;

  if (strip.columns == kVectors * kLanes) return finish_tile(sums, strip.out, row);
  float spilled[kRows][kVectors * kLanes];
  EAVES_UNROLLED for (int r = 0; r < kRows; ++r) {
    EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[r][v], kFull, spilled[r] + v * kLanes);
  }
  for (int r = 0; r < kRows; ++r) finish_run(spilled[r], strip.columns, strip.out, row + r, 0);
}

/// Computes `tiles` tiles of `height` rows each, by the smallest kernel that holds one.
template <int kRows = kTileRows, int kVectors = kPanelVectors>
void multiply_tiles(Strip& strip, int64_t row, int64_t height, int64_t tiles) {
  if constexpr (kRows > 1)
    if (height < kRows) return multiply_tiles<kRows - 1, kVectors>(strip, row, height, tiles);
  if constexpr (kVectors > 1)
    if (strip.columns <= (kVectors - 1) * kLanes) return multiply_tiles<kRows, kVectors - 1>(strip, row, height, tiles);
  for (; tiles > 0; --tiles, row += kRows) multiply_tile<kRows, kVectors>(strip, row);
}

/// The order of each sum depends on the depth alone, so any division of the rows and columns gives the same bits.
inline void multiply(const Product& product) {
  const auto& [a, a_pitch, b, rows, columns, depth, out, keeps_b] = product;
  // A low tile waits for its few sums, so the rows are shared out evenly.
  const int64_t tiles = (rows + kTileRows - 1) / kTileRows;
  const int64_t height = rows / tiles;
  const int64_t taller = rows % tiles;

  int64_t first = 0;
  do {
    const int64_t block = depth - first < kDepthBlock * 3 / 2 ? depth - first : kDepthBlock;
    const bool is_last = first + block == depth;
    for (int64_t column = 0; column < columns; column += kPanel) {
      Strip strip{a + first, a_pitch, b + column * depth + first * kPanel, block, HWY_MIN(kPanel, columns - column),
                  out};
      strip.out.data += column;
      if (first > 0) {
        strip.out = {
            .data = strip.out.data, .pitch = out.pitch, .residual = strip.out.data, .residual_pitch = out.pitch};
      } else {
        if (out.bias != nullptr) strip.out.bias += column;
        if (out.residual != nullptr) strip.out.residual += column;
      }
      strip.out.low = is_last ? out.low : -kInfinity;
      strip.out.high = is_last ? out.high : kInfinity;

      if (column + kPanel < columns)
        strip.ahead = strip.b + depth * kPanel;
      else
        strip.ahead = is_last ? strip.b + block * kPanel : b + (first + block) * kPanel;
      strip.ahead_end = strip.ahead + block * kPanel;
      if (keeps_b && is_last && column + kPanel >= columns) {
        strip.ahead = a + rows * a_pitch;
        strip.ahead_end = strip.ahead + rows * depth;
      }

      if (taller > 0) multiply_tiles(strip, 0, height + 1, taller);
      multiply_tiles(strip, taller * (height + 1), height, tiles - taller);
    }
    first += block;
  } while (first < depth);
}

}  // namespace eaves::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
