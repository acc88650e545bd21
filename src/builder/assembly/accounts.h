#pragma once

#include "builder/trials/tuner.h"

namespace eaves::builder {

/// Gives each Compute step of an assembled plan its Step::account. `options` are all that were offered.
void write_accounts(Plan& plan, std::span<const Winner> winners, std::span<const Option> options,
                    std::string_view region);

}  // namespace eaves::builder
