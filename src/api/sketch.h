// Plans for a described target that are only to be explained. Nothing is compiled, so they are quick to make, and
// possible for GPUs that NVRTC has dropped.
#pragma once

#include "api/machine.h"
#include "eaves/eaves.h"

namespace eaves::api {

Machine sketching_machine(std::string_view target);

/// As build(), for `options.target`. The engine must never be saved.
Engine sketch(const std::string& path, BuildOptions options);

}  // namespace eaves::api
