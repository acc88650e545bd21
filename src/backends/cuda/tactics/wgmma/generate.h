#pragma once

#include "backends/cuda/tactics/wgmma/tiling.h"

namespace eaves::cuda::wgmma {

/// The ways in which the copy engine can read a layer's input as it is stored.
std::vector<Feed> feeds_for(const Job& job);

Kernel generate(const Job& job, const Tiling& tiling, const Gpu& gpu);

}  // namespace eaves::cuda::wgmma
