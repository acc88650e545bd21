#pragma once

#include "builder/trials/laboratory.h"

namespace eaves::builder {

/// Compiles every candidate of the tuned back ends and, where there is a device, checks all that it writes. Throws one
/// error that lists every failure. See PlanOptions::checked_tactic for `tactic`, which may be empty.
void audit(Laboratory& laboratory, std::span<const Option> options, std::string_view tactic, const Reporter& reporter);

}  // namespace eaves::builder
