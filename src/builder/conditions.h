#pragma once

#include "plan/backend.h"

namespace eaves::builder {

/// What nodes take on trust about their sizes, each once: their assumptions, and that none is negative.
std::vector<SizeCondition> conditions_of(std::span<Node* const> nodes);

/// Whether a match can run at these sizes. Those at the ends of their ranges need not fit each other, or the model.
bool sizes_fit(const Match& match, const Bindings& sizes);

}  // namespace eaves::builder
