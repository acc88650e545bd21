#pragma once

#include <functional>
#include <span>

#include "model/model.h"

namespace eaves::model {

using Callees = std::function<std::vector<const Function*>(const Node&)>;

/// Refuses nodes that are too many once their subgraphs, and a body for each call, are counted in. A few functions that
/// each call the next twice are enough for that, so this counts without expanding anything.
void check_expansion(std::span<const Node* const> nodes, const Callees& callees_of);

}  // namespace eaves::model
