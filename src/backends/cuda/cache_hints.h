// What a kernel can do for the second-level cache, given its neighbours in a plan. Results never depend on it.
#pragma once

#include <array>

#include "backends/cuda/gpu.h"

namespace eaves::cuda {

/// A part of a constant buffer.
struct Prefetch {
  int buffer = -1;
  int64_t offset = 0, bytes = 0;
};

struct CacheHints {
  /// At small batches a network's weights do not stay in the cache from one run to the next, while device memory is
  /// often idle. So a kernel starts to fetch the weights of those that follow. Those that are not empty come first.
  std::array<Prefetch, 2> prefetches;
  /// Of a tensor that is too large for the cache, the part written last is still there. So its reader starts there.
  bool backwards = false;
};

/// For each step, in their order.
std::vector<CacheHints> plan_cache_hints(std::span<const Step> steps, const Gpu& gpu);

}  // namespace eaves::cuda
