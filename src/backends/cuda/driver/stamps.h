#pragma once

#include "backends/cuda/driver/driver.h"
#include "plan/device.h"

namespace eaves::cuda {

/// Device memory in which kernels note their spans, by the GPU's own clock: see KernelScope in kernels/prelude.cuh.
///
/// Events between kernels would undo their overlap, and CUPTI may not be installed. The clock ticks every 32 ns on
/// Hopper and about every microsecond before it, which the mean of many runs evens out.
class Stamps {
 public:
  Stamps(CUcontext context, size_t kernels);

  CUdeviceptr address_of(size_t kernel) const;

  /// Those of each kernel's last run. The stream must be idle.
  std::vector<Span> read(CUstream stream) const;

 private:
  CUcontext context_;
  size_t kernels_;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace eaves::cuda
