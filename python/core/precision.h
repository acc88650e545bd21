#pragma once

#include "plain.h"

namespace eaves::python {

/// The build options that concern precision, apart from its name.
struct PrecisionOptions {
  /// Gives the next sample, or None.
  std::function<nb::object()> next_sample;
  int64_t sample_count = 0;
  Calibration calibration;
  std::shared_ptr<const Scales> scales;
  std::optional<double> max_error;
  std::vector<LayerPrecision> layer_precisions;

  /// The options then refer to this object.
  void apply_to(BuildOptions& options) const;
};

void define_precision(nb::module_& module);

}  // namespace eaves::python
