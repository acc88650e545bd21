#pragma once

#include "ops/recurrence.h"

namespace eaves::ops {

/// Whether a node's work is multiply-adds: the operations that a network is known by, and that peak rates count.
inline bool sums_products(const Node& node) { return node.has(Trait::Contraction) || node.is(kRecurrence); }

}  // namespace eaves::ops
