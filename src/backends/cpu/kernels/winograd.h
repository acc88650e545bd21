// The transforms of Winograd's F(m x m, 3 x 3), with a channel in each lane. Positions are in the order of their
// points: 0, then each positive point and its negative, then infinity.
#pragma once

#include "backends/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace eaves::cpu::HWY_NAMESPACE {

/// Row p holds the coefficients of the polynomial whose roots are all finite points but p.
template <class V>
HWY_INLINE void transform_input(const V (&d)[4], V (&out)[4]) {
  out[0] = hn::Sub(d[2], d[0]);
  out[1] = hn::Add(d[2], d[1]);
  out[2] = hn::Sub(d[2], d[1]);
  out[3] = hn::Sub(d[3], d[1]);
}

HWY_INLINE void transform_input(const Vector (&d)[6], Vector (&out)[6]) {
  constexpr double kNear2 = kNearPoint * kNearPoint;
  constexpr double kFar2 = kFarPoint * kFarPoint;
  static_assert(kNearPoint * kFarPoint == 1, "which saves a product in the first and last rows");
  const auto pair = [&](double point, double other_squared, int position) __attribute__((always_inline)) {
    const Vector even = hn::NegMulAdd(all(other_squared), d[2], d[4]);
    const Vector odd = hn::NegMulAdd(all(other_squared), d[1], d[3]);
    out[position] = hn::MulAdd(all(point), odd, even);
    out[position + 1] = hn::NegMulAdd(all(point), odd, even);
  };
  out[0] = hn::NegMulAdd(all(kNear2 + kFar2), d[2], hn::Add(d[0], d[4]));
  pair(kNearPoint, kFar2, 1);
  pair(kFarPoint, kNear2, 3);
  out[5] = hn::NegMulAdd(all(kNear2 + kFar2), d[3], hn::Add(d[1], d[5]));
}

/// Output i sums the products, each times its point to the power of i.
template <class V>
HWY_INLINE void transform_output(const V (&m)[4], V (&out)[2]) {
  out[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
  out[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
}

HWY_INLINE void transform_output(const Vector (&m)[6], Vector (&out)[4]) {
  constexpr double kNear = kNearPoint;
  constexpr double kFar = kFarPoint;
  const Vector near_even = hn::Add(m[1], m[2]);
  const Vector near_odd = hn::Sub(m[1], m[2]);
  const Vector far_even = hn::Add(m[3], m[4]);
  const Vector far_odd = hn::Sub(m[3], m[4]);
  out[0] = hn::Add(m[0], hn::Add(near_even, far_even));
  out[1] = hn::MulAdd(all(kNear), near_odd, hn::Mul(all(kFar), far_odd));
  out[2] = hn::MulAdd(all(kNear * kNear), near_even, hn::Mul(all(kFar * kFar), far_even));
  out[3] = hn::MulAdd(all(kNear * kNear * kNear), near_odd, hn::MulAdd(all(kFar * kFar * kFar), far_odd, m[5]));
}

/// Returns whether all inputs were finite, which the corners tell: each input is a term of one of them.
template <int kTile, bool kCleans>
bool transform_tile(const WinogradInput& tile) {
  constexpr int kSide = kTile + 2;
  const auto [pixels, channels, ahead, out, position_pitch] = tile;
  Vector corners = hn::Zero(kFull);
  for (int64_t start = 0; start < channels; start += kLanes) {
    const int64_t channel = HWY_MIN(start, channels - kLanes);
    Vector halfway[kSide][kSide];
    Vector line[kSide];
    Vector transformed[kSide];
    for (int y = 0; y < kSide; ++y) {
      EAVES_UNROLLED for (int x = 0; x < kSide; ++x) {
        line[x] = hn::LoadU(kFull, pixels[y * kSide + x] + channel);
        if constexpr (kCleans) line[x] = hn::IfThenElseZero(hn::IsFinite(line[x]), line[x]);
      }
      EAVES_UNROLLED for (int x = 2; x < kSide; ++x) __builtin_prefetch(pixels[y * kSide + x] + channel + ahead, 0, 2);
      transform_input(line, transformed);
      EAVES_UNROLLED for (int x = 0; x < kSide; ++x) halfway[x][y] = transformed[x];
    }
    float* to = out + channel;
    for (int x = 0; x < kSide; ++x) {
      transform_input(halfway[x], transformed);
      EAVES_UNROLLED for (int y = 0; y < kSide; ++y, to += position_pitch) hn::StoreU(transformed[y], kFull, to);
      if (x == 0 || x == kSide - 1) corners = hn::Add(corners, hn::Add(transformed[0], transformed[kSide - 1]));
    }
  }
  return hn::AllTrue(kFull, hn::IsFinite(corners));
}

template <int kTile>
bool winograd_input(const WinogradInput& tile) {
  if (transform_tile<kTile, false>(tile)) return true;
  transform_tile<kTile, true>(tile);
  return false;
}

template <int kTile>
void winograd_output(const WinogradOutput& tile) {
  constexpr int kSide = kTile + 2;
  const auto [in, position_pitch, lines, pixels, channels, out, line_rows] = tile;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector halfway[kTile][kSide];
    Vector line[kSide];
    Vector transformed[kTile];
    const float* from = in + channel;
    for (int x = 0; x < kSide; ++x) {
      EAVES_UNROLLED for (int y = 0; y < kSide; ++y, from += position_pitch) line[y] = hn::LoadU(kFull, from);
      transform_output(line, transformed);
      EAVES_UNROLLED for (int y = 0; y < kTile; ++y) halfway[y][x] = transformed[y];
    }
    for (int64_t y = 0; y < lines; ++y) {
      transform_output(halfway[y], transformed);
      if (channel + kLanes <= channels) {
        EAVES_UNROLLED for (int x = 0; x < kTile; ++x) {
          __builtin_prefetch(out.data + (y * line_rows + x + kTile) * out.pitch + channel, 1, 2);
          if (x < pixels) finish(kFull, transformed[x], out, y * line_rows + x, channel);
        }
        continue;
      }
      float spilled[kTile][kLanes];
      EAVES_UNROLLED for (int x = 0; x < kTile; ++x) hn::StoreU(transformed[x], kFull, spilled[x]);
      for (int64_t x = 0; x < pixels; ++x)
        finish_run(spilled[x], channels - channel, tile.out, y * line_rows + x, channel);
    }
  }
}

}  // namespace eaves::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
