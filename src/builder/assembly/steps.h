#pragma once

#include "builder/trials/tuner.h"

namespace eaves::builder {

/// Gives the plans of an If's or a Loop's regions.
using RegionPlanner = std::function<std::vector<Plan>(const Node& node)>;

/// The ports, buffers, code and steps of a plan. `region` is for choice_key().
Plan assemble(const Draft& draft, std::span<const Winner> winners, std::string_view region, CodeStore& code,
              const RegionPlanner& plan_regions);

}  // namespace eaves::builder
