#include "backends/cpu/operations/infinities.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/kernels/kernels.h"

namespace eaves::cpu {
namespace {

constexpr int64_t kFilter = 3;
constexpr Pulls kAllNan{~uint64_t{0}, ~uint64_t{0}};

using Taps = std::array<Pulls, kFilter * kFilter>;

bool is_all_nan(Pulls pulls) { return (pulls.up & pulls.down) == kAllNan.up; }

void add(Pulls& total, Pulls more) {
  total.up |= more.up;
  total.down |= more.down;
}

/// What a pixel does to the output that has it under each tap.
Taps pulls_of(const float* pixel, int64_t channels, const Pulls* signs) {
  Taps taps{};
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float value = pixel[channel];
    if (std::isfinite(value)) continue;
    for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
      const Pulls sign = signs[channel * std::ssize(taps) + tap];
      add(taps[tap], value > 0 ? sign : value < 0 ? Pulls{sign.down, sign.up} : kAllNan);
    }
    if (std::ranges::all_of(taps, is_all_nan)) break;
  }
  return taps;
}

void apply(Pulls pulls, float* sums) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if ((pulls.up | pulls.down) == 0) return;
  if (is_all_nan(pulls)) return std::fill(sums, sums + kWinogradBlock, kNan);
  // Each weight pulls at least one way, so no channel is left as it was.
  for (int64_t channel = 0; channel < kWinogradBlock; ++channel) {
    const bool is_up = (pulls.up >> channel & 1) != 0;
    sums[channel] = (pulls.down >> channel & 1) == 0 ? kInfinity : is_up ? kNan : -kInfinity;
  }
}

}  // namespace

void restore_infinities(const float* const* pixels, int64_t channels, const Pulls* signs, int64_t tile, float* sums) {
  const int64_t side = tile + kFilter - 1;
  std::array<Pulls, kLargestTile * kLargestTile> outputs{};
  for (int64_t y = 0; y < side; ++y) {
    for (int64_t x = 0; x < side; ++x) {
      const Taps taps = pulls_of(pixels[y * side + x], channels, signs);
      for (int64_t out_y = std::max<int64_t>(y - kFilter + 1, 0); out_y <= std::min(y, tile - 1); ++out_y)
        for (int64_t out_x = std::max<int64_t>(x - kFilter + 1, 0); out_x <= std::min(x, tile - 1); ++out_x)
          add(outputs[out_y * tile + out_x], taps[(y - out_y) * kFilter + x - out_x]);
    }
  }
  for (int64_t i = 0; i < tile * tile; ++i) apply(outputs[i], sums + i * kWinogradBlock);
}

}  // namespace eaves::cpu
