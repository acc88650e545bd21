// The weights of layers of bytes or bfloat16s, in the orders that products of words read.
#pragma once

#include "backends/cpu/dots/dots.h"
#include "plan/backend.h"
#include "plan/layer_geometry.h"

namespace eaves::cpu {

/// For each group, a WordProduct's B whose depth is in the order of its WordPatches. Floats become bfloat16s.
PackedConstant word_filters(const LayerGeometry& layer, const Dots& dots);
/// For each group, that product's start: a bias, or what undoes the shift of bytes that have the wrong sign.
PackedConstant word_starts(const LayerGeometry& layer, const Dots& dots);
/// For each channel, as float32, the sum of a window that holds nothing but `fill`.
PackedConstant sums_over_fill(const LayerGeometry& layer, int64_t fill);

/// Int8 weights transformed for F(tile x tile, 3 x 3), and stored as operations/winograd.h says.
PackedConstant integer_winograd_filters(const LayerGeometry& layer, int64_t tile, const Dots& dots);
/// The largest magnitude that any input can give a sum of this 8-bit convolution.
int64_t largest_sum(const LayerGeometry& layer);

}  // namespace eaves::cpu
