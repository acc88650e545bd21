#pragma once

#include "backends/cuda/driver/libraries.h"
#include "backends/cuda/gpu.h"
#include "plan/device.h"

namespace eaves::cuda {

struct CudaModule final : Module {
  explicit CudaModule(std::shared_ptr<CUmod_st> handle) : handle(std::move(handle)) {}

  std::shared_ptr<CUmod_st> handle;
};

/// Runs `steps`, the first of which has index `first` in its plan, as one CUDA graph. Kernels report faults to
/// `status`, which is pinned host memory.
std::unique_ptr<Executable> make_graph_executable(CUcontext context, const Gpu& gpu, std::span<const Step> steps,
                                                  size_t first, std::span<const std::shared_ptr<const Module>> modules,
                                                  std::shared_ptr<uint32_t> status, Libraries& libraries);

}  // namespace eaves::cuda
