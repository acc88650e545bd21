#pragma once

#include "builder/quantization/choice.h"

namespace eaves::builder {

/// Makes a prepared graph a quantised model, as a file might hold one: the chosen layers read their inputs and weights
/// through ops::kDequantize. The passes do the rest.
void quantize_layers(Graph& graph, std::span<const LayerChoice> choices, const PlanOptions& options);

}  // namespace eaves::builder
