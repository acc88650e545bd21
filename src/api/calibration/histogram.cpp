#include "api/calibration/histogram.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace eaves::api {
namespace {

/// More than half of them lie below the peak.
constexpr size_t kBins = 8192;
/// The ratio between one threshold that is tried and the next.
constexpr double kStep = 1.02;
/// Anything smaller counts as 0.
constexpr double kLeastPeak = 1e-30;

}  // namespace

void Histogram::widen_to(double peak) {
  peak_ = std::max(peak_, peak);
  // With powers of two, the bins do not depend on the order of the samples.
  const double width = std::exp2(std::floor(std::log2(peak_ / kBins)) + 1);
  if (counts_.empty()) {
    counts_.resize(kBins);
    width_ = width;
  }
  for (; width_ < width; width_ *= 2) {
    for (size_t bin = 0; bin < kBins / 2; ++bin) counts_[bin] = counts_[2 * bin] + counts_[2 * bin + 1];
    std::fill(counts_.begin() + kBins / 2, counts_.end(), 0);
  }
}

void Histogram::add(std::span<const float> values, double peak) {
  if (peak < kLeastPeak) {
    zeros_ += std::ssize(values);
    return;
  }
  widen_to(peak);
  const auto per_unit = static_cast<float>(1 / width_);
  int64_t zeros = 0;
  for (const float value : values) {
    const float place = std::abs(value) * per_unit;
    if (place < kBins) ++counts_[static_cast<int>(place)];
    zeros += place == 0 ? 1 : 0;
  }
  counts_[0] -= zeros;
  zeros_ += zeros;
}

size_t Histogram::used_bins() const { return static_cast<size_t>(peak_ / width_) + 1; }

double Histogram::threshold(const Calibration& calibration, int levels) const {
  if (std::ranges::count(counts_, 0) == std::ssize(counts_)) return peak_;
  switch (calibration.method) {
    case Calibration::Method::Percentile: return percentile(calibration.percentile / 100);
    case Calibration::Method::Entropy: return least_divergent(levels);
    case Calibration::Method::Mse: return least_squared_error(levels);
    case Calibration::Method::MinMax: break;
  }
  return peak_;
}

double Histogram::percentile(double share) const {
  const double wanted = share * static_cast<double>(std::reduce(counts_.begin(), counts_.end(), zeros_));
  size_t end = 0;
  // A tensor that is nearly all zeros must still have a range.
  for (int64_t below = zeros_; end < kBins && (static_cast<double>(below) < wanted || below == zeros_);)
    below += counts_[end++];
  return std::min(peak_, static_cast<double>(end) * width_);
}

/// From the values, clipped at the end of a bin, to what their codes stand for, spread over the bins that had any.
double Histogram::divergence(size_t end, int levels) const {
  const auto sum = [&](size_t from, size_t to) {
    return static_cast<double>(std::reduce(counts_.data() + from, counts_.data() + to));
  };
  const double kept = sum(0, end);
  const double clipped = sum(end, kBins);
  double total = 0;
  for (int level = 0; level < levels; ++level) {
    const size_t from = end * level / levels;
    const size_t to = end * (level + 1) / levels;
    const auto count_of = [&](size_t bin) {
      return static_cast<double>(counts_[bin]) + (bin + 1 == end ? clipped : 0);
    };
    double filled = 0;
    for (size_t bin = from; bin < to; ++bin) filled += count_of(bin) > 0 ? 1 : 0;
    const double coded = std::max(sum(from, to), 0.5) / std::max(filled, 1.0) / std::max(kept, 1.0);
    for (size_t bin = from; bin < to; ++bin)
      if (const double actual = count_of(bin) / (kept + clipped); actual > 0)
        total += actual * std::log(actual / coded);
  }
  return total;
}

double Histogram::least_divergent(int levels) const {
  // With a bin for each level, rounding would seem to lose nothing.
  const double fewest_bins = std::max(2.0 * levels, percentile(0.99) / width_);
  std::pair best(HUGE_VAL, peak_);
  for (auto bins = static_cast<double>(used_bins()); bins >= fewest_bins; bins /= kStep)
    best = std::min(best, {divergence(static_cast<size_t>(bins), levels), std::min(peak_, std::floor(bins) * width_)});
  return best.second;
}

double Histogram::squared_error(double threshold, int levels) const {
  const double step = threshold / levels;
  double total = 0;
  for (size_t bin = 0, end = used_bins(); bin < end; ++bin) {
    const double value = (static_cast<double>(bin) + 0.5) * width_;
    const double lost = value > threshold ? value - threshold : value;
    const bool is_rounded = value > step / 2 && value <= threshold;
    total += static_cast<double>(counts_[bin]) * (is_rounded ? step * step / 12 : lost * lost);
  }
  return total;
}

double Histogram::least_squared_error(int levels) const {
  std::pair best(HUGE_VAL, peak_);
  for (double threshold = peak_; threshold * 64 > peak_; threshold /= kStep)
    best = std::min(best, {squared_error(threshold, levels), threshold});
  return best.second;
}

}  // namespace eaves::api
