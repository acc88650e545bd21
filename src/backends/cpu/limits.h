#pragma once

#include "backends/cpu/instruction_set.h"
#include "eaves/limits.h"

namespace eaves::cpu {

/// Of as many threads as the caller may use. It takes about half a second.
Limits measure_limits(const InstructionSet& set);

}  // namespace eaves::cpu
