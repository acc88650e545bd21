// At small batches a network's weights do not stay in the cache from one run to the next, while device memory is idle
// for much of the time. So each kernel starts to fetch the weights of those that follow it.
#pragma once

#include <array>

#include "backends/cuda/gpu.h"

namespace eaves::cuda {

/// A part of a constant buffer.
struct Prefetch {
  int buffer = -1;
  int64_t offset = 0, bytes = 0;
};

/// Those that are not empty come first.
using Prefetches = std::array<Prefetch, 2>;

/// For each step, in their order.
std::vector<Prefetches> plan_prefetches(std::span<const Step> steps, const Gpu& gpu);

}  // namespace eaves::cuda
