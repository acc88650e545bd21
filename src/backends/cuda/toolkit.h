// The parts of the back end that need CUDA's headers: driver/ defines them, or else without_toolkit.cpp.
#pragma once

#include "backends/cuda/gpu.h"
#include "backends/cuda/library.h"

namespace eaves::cuda {

/// Of a device that open_device() returned.
const Gpu& gpu_of(const Device& device);

/// Null where it is not installed.
std::shared_ptr<Library> library_of(Device& device, std::string_view name);

/// NVRTC's version and our options for it.
std::string describe_compiler(const Gpu& gpu);

/// Compiles a source, which may include the kernel files, to machine code.
Tensor compile_kernel(const std::string& source, const Gpu& gpu);

}  // namespace eaves::cuda
