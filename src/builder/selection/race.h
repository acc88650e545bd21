#pragma once

#include "builder/trials/laboratory.h"

namespace eaves::builder {

/// The sum of the times that its steps take alone.
double total_us(const Plan& plan);

/// Whether one plan for a network is faster than another. Plans that are all kernels of a GPU are run to find out.
bool outruns(const Plan& rival, const Plan& plan, Laboratory& laboratory, const DiskCache& disk, const Backend& backend,
             const Bindings& sizes);

}  // namespace eaves::builder
