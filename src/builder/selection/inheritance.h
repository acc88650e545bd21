// Refitting: a graph with new constants takes over the choices of the plan for the old ones.
#pragma once

#include "base/reporter.h"
#include "builder/selection/option.h"

namespace eaves::builder {

/// For Step::kin_key.
std::string kin_key(const Option& option);

/// Keeps the options and candidates that `plan` chose. Passes look at values, as when they drop a bias of zeros, so
/// some nodes may be new: those keep all their options.
void inherit_choices(const Plan& plan, std::string_view region, std::vector<Option>& options, const Reporter& reporter);

}  // namespace eaves::builder
