// A layer's operands as the tensor cores take them: the input where it lies, and the weights by tiles of channels.
#pragma once

#include "backends/cuda/tactics/layer_tactic.h"

namespace eaves::cuda {

/// Whether the input is stored in the operands' type and in the layer's layout, so that plain copies can bring it.
bool is_input_ready(const Problem& problem);

/// The bytes from each pixel of the input or the output to the next, if they are evenly spaced throughout.
std::optional<Expr> even_pitch(const Problem& problem, const Value& value);

/// The first input channel that the filters from `first_out` on read, rounded down to a multiple of 16 bytes.
int64_t first_input_channel(const Problem& problem, int64_t first_out);

/// The most input channels, from first_input_channel() on, that a tile of this many filters reads.
int64_t input_span(const Problem& problem, int64_t tile_n);

/// Into how many parts a pointwise layer's weights are split. A thin one leaves the tensor cores idle while it waits
/// for memory. In TF32 it spends that time on a second product that undoes the rounding of its weights: such layers
/// come early in a network, where errors grow the most.
int64_t weight_parts(const Problem& problem);

/// One of two TF32 numbers that add up to a weight. Both have its sign, so that an infinite input stays infinite.
float part_of(float weight, int64_t part);

/// How many adjacent channels of `result` a thread holds, in a tile of this width.
int64_t run_for(int64_t columns, const Value& result, const Site& site);

/// What a processor takes for one mma.sync of 16 rows, 8 columns and 32 bytes of depth, with float32 sums.
double product_cycles(const Gpu& gpu);

}  // namespace eaves::cuda
