#pragma once

#include <span>
#include <vector>

#include "eaves/samples.h"

namespace eaves::api {

/// Counts magnitudes in a fixed number of bins, which widen as larger ones come.
class Histogram {
 public:
  /// None of the finite values is larger in magnitude than `peak`. The others are passed over.
  void add(std::span<const float> values, double peak);

  /// The magnitude that the last of `levels` evenly spaced codes above 0 is to stand for.
  double threshold(const Calibration& calibration, int levels) const;

 private:
  void widen_to(double peak);
  double percentile(double share) const;
  double least_divergent(int levels) const;
  double least_squared_error(int levels) const;
  double divergence(size_t end, int levels) const;
  double squared_error(double threshold, int levels) const;
  size_t used_bins() const;

  std::vector<int64_t> counts_;
  int64_t zeros_ = 0;  ///< They are in no bin: any threshold keeps them exactly.
  double width_ = 0;
  double peak_ = 0;
};

}  // namespace eaves::api
