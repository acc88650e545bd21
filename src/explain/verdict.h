#pragma once

#include "eaves/explain.h"

namespace eaves::explain {

/// The steps that share a bound, taken together.
struct Group {
  Group(const Explanation& explanation, Bound bound);

  int64_t runs = 0;
  double time_us = 0;
  double floor_us = 0;
  double bytes = 0;
  double weight_bytes = 0;
};

/// A few sentences on where the time goes, from an explanation's figures.
std::vector<std::string> verdict_on(const Explanation& explanation);

/// How far optimising has taken it from its baseline, and why no further.
std::string gain_over_baseline(const Explanation& explanation);

}  // namespace eaves::explain
