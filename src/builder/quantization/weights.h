#pragma once

#include "ir/graph.h"

namespace eaves::builder {

/// The number that one code is worth, if `levels` of them are to span `bound`. The type holds it exactly.
double step_for(double bound, double levels, DType dtype);

struct QuantizedWeights {
  Tensor codes;
  Tensor scales;  ///< One for each output channel. They broadcast to the codes, and have the layer's type.
  /// For each output channel, what the rounding adds to its mean.
  std::vector<double> drifts;
};

/// Rounds the constant weights of a layer to Int8 or Float8E4M3FN. Without a mean for each input channel, all drifts
/// are 0.
QuantizedWeights quantize_weights(const Node& layer, DType codes, std::span<const float> input_means);

}  // namespace eaves::builder
