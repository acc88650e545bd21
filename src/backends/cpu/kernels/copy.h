// Filling, copying and transposing.
#pragma once

#include "backends/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace eaves::cpu::HWY_NAMESPACE {

inline void spread(const float* values, float* out, int64_t rows, int64_t count) {
  for (int64_t row = 0; row < rows; ++row, out += count) {
    const Vector value = hn::Set(kFull, values[row]);
    for (int64_t i = 0; i < count; i += kLanes) hn::StoreU(value, kFull, out + i);
  }
}

/// Rows are mostly too short to be worth a call of memcpy each, so the widest vector that fits one is chosen once.
template <int kWidth = kLanes>
void copy_rows(float* to, int64_t to_pitch, const float* from, int64_t from_pitch, int64_t rows, int64_t count) {
  if constexpr (kWidth > 1)
    if (count < kWidth) return copy_rows<kWidth / 2>(to, to_pitch, from, from_pitch, rows, count);
  if (count == 0) return;
  const hn::CappedTag<float, kWidth> d;
  const int64_t last = count - kWidth;
  for (int64_t row = 0; row < rows; ++row, to += to_pitch, from += from_pitch) {
    for (int64_t i = 0; i < last; i += kWidth) hn::StoreU(hn::LoadU(d, from + i), d, to + i);
    hn::StoreU(hn::LoadU(d, from + last), d, to + last);
  }
}

#if HWY_TARGET != HWY_SCALAR
/// Of four by four elements, whose lines start at `start_of(0)` to `start_of(3)`.
template <class Starts>
HWY_INLINE void transpose_square(float* to, int64_t to_pitch, const Starts& start_of) {
  const hn::FixedTag<float, 4> d;
  const auto line = [&](int i) { return hn::LoadU(d, start_of(i)); };
  const auto store_pair = [&](int i, auto even, auto odd) {
    hn::StoreU(hn::InterleaveLower(d, even, odd), d, to + i * to_pitch);
    hn::StoreU(hn::InterleaveUpper(d, even, odd), d, to + (i + 1) * to_pitch);
  };
  const auto a = line(0), b = line(1), c = line(2), e = line(3);
  store_pair(0, hn::InterleaveLower(d, a, c), hn::InterleaveLower(d, b, e));
  store_pair(2, hn::InterleaveUpper(d, a, c), hn::InterleaveUpper(d, b, e));
}
#endif

inline void gather_rows(float* to, int64_t to_pitch, const float* from, int64_t from_pitch, int64_t step, int64_t rows,
                        int64_t count) {
  int64_t column = 0;
  const auto copy_column = [&](int64_t at, int64_t first_row) {
    for (int64_t row = first_row; row < rows; ++row) to[row * to_pitch + at] = from[row * from_pitch + at * step];
  };
#if HWY_TARGET != HWY_SCALAR
  for (; from_pitch == 1 && column + 4 <= count; column += 4) {
    int64_t row = 0;
    for (; row + 4 <= rows; row += 4)
      transpose_square(to + row * to_pitch + column, to_pitch, [&](int i) { return from + row + (column + i) * step; });
    for (int i = 0; i < 4; ++i) copy_column(column + i, row);
  }
#endif
  for (; column < count; ++column) copy_column(column, 0);
}

inline void interleave(float* to, const float* const* lines, int64_t count, int64_t step, int64_t length) {
  int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  if (step == 1 && count >= 4) {
    done = length / 4 * 4;
    for (int64_t start = 0; start < count; start += 4) {
      const int64_t first = HWY_MIN(start, count - 4);
      const float* const four[] = {lines[first], lines[first + 1], lines[first + 2], lines[first + 3]};
      for (int64_t x = 0; x < done; x += 4)
        transpose_square(to + x * count + first, count, [&](int i) { return four[i] + x; });
    }
  }
#endif
  for (int64_t line = 0; line < count; ++line)
    for (int64_t x = done; x < length; ++x) to[x * count + line] = lines[line][x * step];
}

}  // namespace eaves::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
