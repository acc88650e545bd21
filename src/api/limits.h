#pragma once

#include "api/machine.h"
#include "eaves/limits.h"

namespace eaves::api {

/// Measured once for each kind of device, and then read from the cache. A described target's are published figures.
Limits limits_of(const Machine& machine, const BuildOptions& options, const Reporter& reporter);

}  // namespace eaves::api
