// NVTX ranges, by which a profiler such as Nsight Systems shows steps under their source nodes' names.
#pragma once

#include "plan/plan.h"

namespace eaves {

/// Whether the process runs under such a profiler. Never, in a build without CUDA's headers.
bool is_profiled();

/// A range on this thread while it lives. It costs next to nothing without a profiler.
class ProfilerRange {
 public:
  explicit ProfilerRange(const Step& step);
  ~ProfilerRange();
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
};

}  // namespace eaves
