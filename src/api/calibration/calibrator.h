#pragma once

#include "api/calibration/study.h"

namespace eaves::api {

/// Samples as requests, with the number of samples in them.
struct Requests {
  std::vector<NamedTensors> inputs;
  int64_t samples = 0;
};

/// What one reading of the samples yields.
struct Findings {
  std::shared_ptr<const Scales> scales;
  /// For an error budget, two bounded random draws. Calibration never sees those that are held out.
  Requests kept, held_out;
};

/// Calibrates on the options' samples, unless the options have scales.
Findings read_samples(const Study& study);

/// Refuses scales that are for another model, and warns of the layers that they leave out.
void check_scales(const Scales& scales, const Network& network, const Reporter& reporter);

}  // namespace eaves::api
