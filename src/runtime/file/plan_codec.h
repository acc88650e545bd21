// The plans for one machine, as a FlatBuffer of their own, which other releases skip without parsing.
#pragma once

#include "runtime/file/container.h"
#include "runtime/network.h"

namespace eaves::engine_file {

/// Raise it whenever plan.fbs changes, or a device reads its steps differently, within one release.
inline constexpr uint32_t kPlanFormat = 8;

/// Both return and take the number of a blob.
uint32_t write_plans(const MachinePlans& plans, ContainerWriter& container);
MachinePlans read_plans(uint32_t blob, const ContainerReader& container);

}  // namespace eaves::engine_file
