// Winograd's method on bytes, without any rounding. The points are 0, 1, -1, 2, -2 and infinity, so that transformed
// inputs fit 16 bits, and weights do too once they are rid of their denominators. The sums come out as a multiple of
// the true ones, modulo 2^32. An odd factor has an inverse there; the even one costs lost_bits().
#pragma once

#include "backends/cpu/kernels/winograd.h"

HWY_BEFORE_NAMESPACE();
namespace eaves::cpu::HWY_NAMESPACE {

using Shorts = hn::ScalableTag<int16_t>;
using Integers = hn::RebindToSigned<Full>;

HWY_INLINE void transform_input(const hn::Vec<Shorts> (&d)[6], hn::Vec<Shorts> (&out)[6]) {
  const auto near_even = d[4] - hn::ShiftLeft<2>(d[2]);
  const auto near_odd = d[3] - hn::ShiftLeft<2>(d[1]);
  const auto far_even = d[4] - d[2];
  const auto far_odd = hn::ShiftLeft<1>(d[3] - d[1]);
  out[0] = far_even + hn::ShiftLeft<2>(d[0] - d[2]);
  out[1] = near_even + near_odd;
  out[2] = near_even - near_odd;
  out[3] = far_even + far_odd;
  out[4] = far_even - far_odd;
  out[5] = d[5] - d[3] - (far_odd + far_odd);
}

/// The weights for infinity lack a factor of 4, which would not fit.
HWY_INLINE void transform_output(const hn::Vec<Integers> (&m)[6], hn::Vec<Integers> (&out)[4]) {
  const auto near_even = m[1] + m[2];
  const auto near_odd = m[1] - m[2];
  const auto far_even = m[3] + m[4];
  const auto far_odd = hn::ShiftLeft<1>(m[3] - m[4]);
  out[0] = m[0] + near_even + far_even;
  out[1] = near_odd + far_odd;
  out[2] = near_even + hn::ShiftLeft<2>(far_even);
  out[3] = near_odd + hn::ShiftLeft<2>(far_odd + m[5]);
}

template <int kTile, class T>
void transform_bytes(const IntegerWinogradInput& tile) {
  constexpr int kSide = kTile + 2;
  constexpr Shorts kShorts;
  constexpr int64_t kCount = hn::MaxLanes(kShorts);
  const auto [pixels, is_signed, channels, out, position_pitch] = tile;
  for (int64_t start = 0; start < channels; start += kCount) {
    const int64_t channel = HWY_MIN(start, channels - kCount);
    hn::Vec<Shorts> halfway[kSide][kSide];
    hn::Vec<Shorts> line[kSide];
    hn::Vec<Shorts> transformed[kSide];
    for (int y = 0; y < kSide; ++y) {
      EAVES_UNROLLED for (int x = 0; x < kSide; ++x) line[x] = hn::PromoteTo(
          kShorts, hn::LoadU(hn::Rebind<T, Shorts>(), reinterpret_cast<const T*>(pixels[y * kSide + x]) + channel));
      transform_input(line, transformed);
      EAVES_UNROLLED for (int x = 0; x < kSide; ++x) halfway[x][y] = transformed[x];
    }
    int16_t* to = out + channel;
    for (int x = 0; x < kSide; ++x) {
      transform_input(halfway[x], transformed);
      EAVES_UNROLLED for (int y = 0; y < kSide; ++y, to += position_pitch) hn::StoreU(transformed[y], kShorts, to);
    }
  }
}

template <int kTile>
void integer_winograd_input(const IntegerWinogradInput& tile) {
  if (tile.is_signed) return transform_bytes<kTile, int8_t>(tile);
  transform_bytes<kTile, uint8_t>(tile);
}

template <int kTile>
void integer_winograd_output(const WinogradOutput& tile) {
  constexpr int kSide = kTile + 2;
  constexpr Integers kIntegers;
  constexpr uint32_t kNinth = 0x38e38e39;
  static_assert(kNinth * 9 == 1);
  const auto [in, position_pitch, lines, pixels, channels, out, line_rows] = tile;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    hn::Vec<Integers> halfway[kTile][kSide];
    hn::Vec<Integers> line[kSide];
    hn::Vec<Integers> transformed[kTile];
    const int32_t* from = reinterpret_cast<const int32_t*>(in) + channel;
    for (int x = 0; x < kSide; ++x) {
      EAVES_UNROLLED for (int y = 0; y < kSide; ++y, from += position_pitch) line[y] = hn::LoadU(kIntegers, from);
      transform_output(line, transformed);
      EAVES_UNROLLED for (int y = 0; y < kTile; ++y) halfway[y][x] = transformed[y];
    }
    for (int64_t y = 0; y < lines; ++y) {
      transform_output(halfway[y], transformed);
      int32_t* const to = reinterpret_cast<int32_t*>(out.data) + y * line_rows * out.pitch + channel;
      EAVES_UNROLLED for (int x = 0; x < kTile; ++x) {
        const auto multiple = kTile == 4 ? hn::Mul(transformed[x], hn::Set(kIntegers, kNinth)) : transformed[x];
        if (x < pixels) hn::StoreU(hn::ShiftRight<lost_bits(kTile)>(multiple), kIntegers, to + x * out.pitch);
      }
    }
  }
}

}  // namespace eaves::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
