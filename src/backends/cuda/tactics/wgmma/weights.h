// A job's constants, packed as they must lie in shared memory, so that plain bulk copies can bring them.
#pragma once

#include "backends/cuda/tactics/wgmma/tiling.h"

namespace eaves::cuda::wgmma {

/// Adds the fields `weights` and `bias`, for the main loop.
void add_main_weights(KernelWriter& writer, const Job& job, const Tiling& tiling);

/// Adds the field `tail`: a stage for each chunk of a chain's second layer, and then the third layer's bias.
void add_tail_weights(KernelWriter& writer, const Job& job, const Tiling& tiling);

/// Adds the field `last`: a thin last layer's weights as floats, [tap][filter][tile_n], and then its bias.
void add_last_weights(KernelWriter& writer, const Layer& last, const Tiling& tiling);

/// How many adjacent channels a thread holds in each link of a chain.
Dims runs_of_chain(const Job& job, const Tiling& tiling);

}  // namespace eaves::cuda::wgmma
