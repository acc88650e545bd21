#pragma once

#include "builder/laboratory.h"

namespace eaves::builder {

/// Compiles every candidate of the tuned back ends and, where there is a device, checks all that it writes. Throws one
/// error that lists every failure.
void audit(Laboratory& laboratory, std::span<const Option> options, const Reporter& reporter);

}  // namespace eaves::builder
