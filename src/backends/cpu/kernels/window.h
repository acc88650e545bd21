// Depthwise convolutions and pools, with a channel in each lane.
#pragma once

#include "backends/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace eaves::cpu::HWY_NAMESPACE {

enum class Combine { Weighted, Maximum, Average };

/// The taps of one output that lie within some range of x.
struct Taps {
  int64_t first, end;
};

HWY_INLINE Taps taps_within(const WindowLine& line, int64_t corner, int64_t first_x, int64_t end_x) {
  Taps taps{0, line.filter};
  while (taps.first < taps.end && corner + taps.first * line.dilation < first_x) ++taps.first;
  while (taps.first < taps.end && corner + (taps.end - 1) * line.dilation >= end_x) --taps.end;
  return taps;
}

/// `kVectors` vectors of one output pixel.
template <Combine kCombine, int kVectors, class D>
HWY_INLINE void combine(D d, const WindowLine& line, int64_t pixel, int64_t channel, Taps taps, float scale) {
  hn::Vec<D> totals[kVectors];
  EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) totals[v] =
      hn::Set(d, kCombine == Combine::Maximum ? -kInfinity : 0);
  const int64_t corner = line.first_x + pixel * line.stride;
  for (int64_t y = 0; y < line.lines; ++y) {
    for (int64_t tap = taps.first; tap < taps.end; ++tap) {
      const float* in = line.in[y] + (corner + tap * line.dilation) * line.pixel_pitch + channel;
      EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) {
        const auto value = hn::LoadU(d, in + v * kLanes);
        if constexpr (kCombine == Combine::Weighted) {
          const float* weights = line.weights.data + (y * line.filter + tap) * line.weights.pitch + channel;
          totals[v] = hn::MulAdd(value, hn::LoadU(d, weights + v * kLanes), totals[v]);
        } else {
          totals[v] = kCombine == Combine::Maximum ? maximum(value, totals[v]) : hn::Add(value, totals[v]);
        }
      }
    }
  }
  EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) {
    if constexpr (kCombine == Combine::Average) totals[v] = hn::Mul(totals[v], hn::Set(d, scale));
    finish(d, totals[v], line.out, pixel, channel + v * kLanes);
  }
}

/// Any window.
template <Combine kCombine>
void slide(const WindowLine& given) {
  constexpr int kVectors = 4;
  const WindowLine line = given;  // Stores could otherwise change it.
  for (int64_t pixel = 0; pixel < line.pixels; ++pixel) {
    const int64_t corner = line.first_x + pixel * line.stride;
    const Taps taps = taps_within(line, corner, 0, line.width);
    float scale = 1;
    if constexpr (kCombine == Combine::Average) {
      const Taps counted = taps_within(line, corner, line.counted_first, line.counted_end);
      scale /= static_cast<float>(HWY_MAX(line.counted_lines * (counted.end - counted.first), 1));
    }
    int64_t channel = 0;
    for (; channel + kVectors * kLanes <= line.channels; channel += kVectors * kLanes)
      combine<kCombine, kVectors>(kFull, line, pixel, channel, taps, scale);
    for (; channel + kLanes <= line.channels; channel += kLanes)
      combine<kCombine, 1>(kFull, line, pixel, channel, taps, scale);
    for (; channel < line.channels; ++channel) combine<kCombine, 1>(Single(), line, pixel, channel, taps, scale);
  }
}

/// Neighbouring outputs share their loads. The filter has at most as many lines as taps in a line.
template <int kFilter, int kStride>
void dense_depthwise(const WindowLine& line) {
  constexpr int kPixels = kDepthwisePixels;
  constexpr int kSpan = (kPixels - 1) * kStride + kFilter;
  const Target out = line.out;
  const int64_t lines = line.lines;
  const int64_t channels = line.channels;
  const int64_t tap_pitch = line.weights.pitch;
  const Vector low = all(out.low);
  const Vector high = all(out.high);

  for (int64_t pixel = 0; pixel < line.pixels; pixel += kPixels) {
    const int64_t count = HWY_MIN(kPixels, line.pixels - pixel);
    const float* inputs[kFilter][kSpan];
    for (int i = 0; i < kSpan; ++i) {
      const int64_t x = line.first_x + pixel * kStride + i;
      for (int64_t y = 0; y < lines; ++y)
        inputs[y][i] = x >= 0 && x < line.width ? line.in[y] + x * line.pixel_pitch : line.zeros;
    }

    for_each_vector(channels, [&](int64_t channel) __attribute__((always_inline)) {
      const Vector bias = out.bias != nullptr ? hn::LoadU(kFull, out.bias + channel) : hn::Zero(kFull);
      Vector sums[kPixels];
      EAVES_UNROLLED for (int p = 0; p < kPixels; ++p) sums[p] = bias;
      const float* filter = line.weights.data + channel;
      for (int64_t y = 0; y < lines; ++y) {
        Vector weights[kFilter];
        EAVES_UNROLLED for (int tap = 0; tap < kFilter; ++tap, filter += tap_pitch) weights[tap] =
            hn::LoadU(kFull, filter);
        _Pragma("GCC unroll 32") for (int i = 0; i < kSpan; ++i) {
          const Vector value = hn::LoadU(kFull, inputs[y][i] + channel);
          EAVES_UNROLLED for (int p = 0; p < kPixels; ++p) {
            if (const int tap = i - p * kStride; tap >= 0 && tap < kFilter)
              sums[p] = hn::MulAdd(value, weights[tap], sums[p]);
          }
        }
      }
      if (out.residual != nullptr) {
        EAVES_UNROLLED for (int p = 0; p < kPixels; ++p) {
          if (p < count)
            sums[p] = hn::Add(sums[p], hn::LoadU(kFull, out.residual + (pixel + p) * out.residual_pitch + channel));
        }
      }
      float* to = out.data + pixel * out.pitch + channel;
      EAVES_UNROLLED for (int p = 0; p < kPixels; ++p) {
        if (p < count) hn::StoreU(clamped(sums[p], low, high), kFull, to + p * out.pitch);
      }
    });
  }
}

inline void depthwise(const WindowLine& line) {
  if (line.dilation == 1 && line.channels >= kLanes && line.lines <= line.filter) {
    if (line.filter == 3 && line.stride == 1) return dense_depthwise<3, 1>(line);
    if (line.filter == 3 && line.stride == 2) return dense_depthwise<3, 2>(line);
    if (line.filter == 5 && line.stride == 1) return dense_depthwise<5, 1>(line);
    if (line.filter == 5 && line.stride == 2) return dense_depthwise<5, 2>(line);
    if (line.filter == 7 && line.stride == 1) return dense_depthwise<7, 1>(line);
  }
  slide<Combine::Weighted>(line);
}

/// Some pixels of `kLines` lines from `y` on. A vector's nine weights stay in registers while it passes along, and the
/// lines share their loads.
template <int kLineStride, int kLines>
HWY_NOINLINE void depthwise3_lines(const WindowBlock& __restrict block, int64_t y, int64_t lines, Taps pixels) {
  if constexpr (kLines > 1)
    if (lines < kLines) return depthwise3_lines<kLineStride, kLines - 1>(block, y, lines, pixels);
  constexpr int64_t kAhead = 2 * kLineFloats;
  constexpr int kSpan = (kLines - 1) * kLineStride + 3;
  const WindowLine& line = block.first;
  const Target& out = line.out;
  const float* in[kSpan];
  EAVES_UNROLLED for (int i = 0; i < kSpan; ++i) in[i] = line.in[y * kLineStride + i];
  const Vector low = all(out.low);
  const Vector high = all(out.high);
  const int64_t line_pitch = block.line_rows * out.pitch;

  for_each_vector(line.channels, [&](int64_t channel) __attribute__((always_inline)) {
    Vector weights[9];
    const float* filter = line.weights.data + channel;
    EAVES_UNROLLED for (int tap = 0; tap < 9; ++tap, step_pointer(filter, line.weights.pitch)) weights[tap] =
        hn::LoadU(kFull, filter);
    const float* bias = (out.bias != nullptr ? out.bias : line.zeros) + channel;
    float* to = out.data + y * line_pitch + pixels.first * out.pitch + channel;
    int64_t corner = line.first_x + pixels.first * line.stride;
    // The processor does not foresee that the next pass reads beside this one.
    const bool fetches = block.is_far && channel % kLineFloats == 0 && channel + kAhead < line.channels;

    for (int64_t left = pixels.end - pixels.first; left > 0; --left, corner += line.stride, to += out.pitch) {
      if (fetches) {
        for (int64_t x = 0; x < line.stride; ++x) {
          const int64_t ahead = (corner + 1 + x) * line.pixel_pitch + channel + kAhead;
          EAVES_UNROLLED for (int i = 0; i < kSpan; ++i) __builtin_prefetch(in[i] + ahead);
        }
        EAVES_UNROLLED for (int r = 0; r < kLines; ++r) __builtin_prefetch(to + r * line_pitch + kAhead, 1);
      }
      Vector sums[kLines];
      EAVES_UNROLLED for (int r = 0; r < kLines; ++r) sums[r] = hn::LoadU(kFull, bias);
      int64_t offset = corner * line.pixel_pitch + channel;
      EAVES_UNROLLED for (int x = 0; x < 3; ++x, offset += line.pixel_pitch) {
        if (static_cast<uint64_t>(corner + x) >= static_cast<uint64_t>(line.width)) [[unlikely]]
          continue;
        EAVES_UNROLLED for (int i = 0; i < kSpan; ++i) {
          const Vector value = hn::LoadU(kFull, in[i] + offset);
          EAVES_UNROLLED for (int r = 0; r < kLines; ++r) {
            if (const int tap = i - r * kLineStride; tap >= 0 && tap < 3)
              accumulate(value, weights[tap * 3 + x], sums[r]);
          }
        }
      }
      EAVES_UNROLLED for (int r = 0; r < kLines; ++r)
          hn::StoreU(clamped(sums[r], low, high), kFull, to + r * line_pitch);
    }
  });
}

/// The target has no residual.
inline void depthwise3(const WindowBlock& block) {
  // So few that the first cache keeps what the next vector and the next lines read again.
  constexpr int64_t kMostPixels = 40;
  const int64_t pixels = block.first.pixels;
  const int64_t across = (pixels * block.first.stride + kMostPixels - 1) / kMostPixels;
  const int64_t down = (block.lines + kDepthwiseLines - 1) / kDepthwiseLines;
  const auto compute =
      block.line_stride == 1 ? depthwise3_lines<1, kDepthwiseLines> : depthwise3_lines<2, kDepthwiseLines>;
  for (int64_t part = 0, y = 0; part < down; ++part) {
    const int64_t lines = (block.lines - y) / (down - part);
    for (int64_t i = 0; i < across; ++i) compute(block, y, lines, {pixels * i / across, pixels * (i + 1) / across});
    y += lines;
  }
}

}  // namespace eaves::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
