// A layer's weights in the orders that the kernels read.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "plan/backend.h"
#include "plan/layer_geometry.h"

namespace eaves::cpu {

/// A constant as float32.
Tensor floats_of(const Value& constant);

/// For each group, a product's B whose depth is in the order of its Patches.
PackedConstant direct_filters(const LayerGeometry& layer, const Site& site, const Kernels& kernels);

/// Transformed for F(tile x tile, 3 x 3), and stored as operations/winograd.h says.
PackedConstant winograd_filters(const LayerGeometry& layer, int64_t tile, const Kernels& kernels);

/// As operations/infinities.h says.
PackedConstant filter_signs(const LayerGeometry& layer);
bool has_finite_weights(const LayerGeometry& layer);

/// As [tap][channel].
PackedConstant depthwise_filters(const LayerGeometry& layer);

}  // namespace eaves::cpu
