#pragma once

#include "builder/trials/tuner.h"

namespace eaves::builder {

/// Covers the open nodes of `sites` with the options that are fastest together. It measures only those that promise to
/// be among them, and more of them with more `effort`.
std::vector<Winner> select(std::span<const Site> sites, std::span<const Option> options, Tuner& tuner, int effort);

/// Keeps only the options and candidates that `plan` chose, and fails if they leave a node of `sites` without one.
void keep_choices_of(const Plan& plan, std::string_view region, std::span<const Site> sites,
                     std::vector<Option>& options);

}  // namespace eaves::builder
