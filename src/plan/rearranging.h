#pragma once

#include "plan/fusion.h"

namespace eaves {

/// Ever larger groups that go on from `nodes` through the views before them, to the cheap nodes behind those. A run of
/// rolls, reshapes and transposes then takes one step, however many of them strides cannot express.
std::vector<Nodes> prologues_through_views(Nodes nodes, const Site& site);

}  // namespace eaves
