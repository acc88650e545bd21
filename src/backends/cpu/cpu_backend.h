// The CPU back end: see docs/cpu.md.
#pragma once

#include "backends/cpu/instruction_set.h"
#include "plan/backend.h"

namespace eaves::cpu {

std::shared_ptr<Device> open_device(const InstructionSet& set);

/// `device` comes from open_device(). It refuses some unusual contractions, so the reference must follow it.
std::shared_ptr<Backend> backend_for(std::shared_ptr<Device> device);

}  // namespace eaves::cpu
