#pragma once

#include "backends/cuda/gpu.h"
#include "eaves/limits.h"

namespace eaves::cuda {

/// From NVIDIA's published figures for the GPU and its architecture.
Limits published_limits(const Gpu& gpu);

/// Of a device that open_device() returned. It needs NVRTC, and takes about a second.
Limits measure_limits(Device& device);

/// The kernels that measure_limits() runs.
std::string source_of_probes(const Gpu& gpu);

}  // namespace eaves::cuda
