// The CUDA back end. The driver and NVRTC are loaded when first needed, so one binary serves any machine.
#pragma once

#include "plan/backend.h"

namespace eaves::cuda {

/// Why no GPU can be used, such as "no NVIDIA driver is installed"; nothing if one can.
std::optional<std::string> why_unavailable();

/// Without an ordinal, adopts the calling thread's CUDA context if it has one, and takes GPU 0 otherwise.
/// Throws an ErrorKind::Resource that names the cause. Running plans on it needs no NVRTC.
std::shared_ptr<Device> open_device(std::optional<int> ordinal = std::nullopt);

/// Which GPU a device that open_device() returned is, as in "cuda:1".
int ordinal_of(const Device& device);

/// A library that the plan calls and that the device, which may be null, lacks in that version. Nothing if there is
/// none.
std::optional<std::string> missing_library(const Plan& plan, Device* device);

/// Plans for a device that open_device() returned.
std::shared_ptr<Backend> backend_for(std::shared_ptr<Device> device);

/// Plans for a GPU that need not be there, such as "sm_90".
std::shared_ptr<Backend> backend_for_target(std::string_view target);

}  // namespace eaves::cuda
