#pragma once

#include "eaves/system.h"

namespace eaves::cuda {

/// Adds the GPUs, and NVIDIA's libraries.
void survey(System& system);

}  // namespace eaves::cuda
