#include "cli/pictures/resample.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace eaves::cli {
namespace {

/// The source pixels that make up one pixel of the result.
struct Taps {
  int64_t first;
  std::vector<double> weights;
};

Taps taps_of(int64_t pixel, const AxisScale& scale, int64_t source_size) {
  const double step = (scale.end - scale.begin) / static_cast<double>(scale.size);
  const double radius = std::max(step, 1.0);
  const double centre = scale.begin + (static_cast<double>(pixel) + 0.5) * step;
  Taps taps = {.first = std::max<int64_t>(std::llround(centre - radius), 0)};
  const int64_t end = std::min<int64_t>(std::llround(centre + radius), source_size);
  for (int64_t source = taps.first; source < end; ++source)
    taps.weights.push_back(std::max(1 - std::abs(static_cast<double>(source) + 0.5 - centre) / radius, 0.0));
  const double total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
  for (double& weight : taps.weights) weight /= total;
  return taps;
}

Tensor resample_axis(const Tensor& picture, int axis, const AxisScale& scale) {
  Dims shape = picture.shape();
  const int64_t source_size = shape[axis];
  const int64_t outer = axis == 0 ? 1 : shape[0];
  const int64_t inner = axis == 0 ? shape[1] * shape[2] : shape[2];
  shape[axis] = scale.size;
  Tensor resized(DType::UInt8, shape);
  auto* to = resized.mutable_data<uint8_t>();
  for (int64_t pixel = 0; pixel < scale.size; ++pixel) {
    const Taps taps = taps_of(pixel, scale, source_size);
    for (int64_t line = 0; line < outer; ++line) {
      const uint8_t* from = picture.data<uint8_t>() + (line * source_size + taps.first) * inner;
      for (int64_t i = 0; i < inner; ++i) {
        double sum = 0;
        for (int64_t tap = 0; tap < std::ssize(taps.weights); ++tap) sum += taps.weights[tap] * from[tap * inner + i];
        to[(line * scale.size + pixel) * inner + i] = static_cast<uint8_t>(std::lround(sum));
      }
    }
  }
  return resized;
}

}  // namespace

Tensor resample(const Tensor& picture, const AxisScale& rows, const AxisScale& columns) {
  return resample_axis(resample_axis(picture, 1, columns), 0, rows);
}

}  // namespace eaves::cli
