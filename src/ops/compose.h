// Fusion: the expression of a value in terms of values further up the graph.
#pragma once

#include "ir/graph.h"

namespace eaves::ops {

/// Gives the expression for an element of a value at which composition stops, or nothing to go on into its producer.
/// A memory access must carry `guard`, which includes the guards of all loads on the way.
using Boundary = std::function<std::optional<Expr>(const Value& value, const Index& index, const Expr& guard)>;

/// Element `index` of `value`, with producers inlined as far as `boundary` lets them be. It is asked about `value`
/// too. Each Require on the way holds trivially where its guard is false. Reduction variables are named "%k0",
/// "%k1" and so on, in order of creation.
Expr compose(const Value& value, const Index& index, const Boundary& boundary, const Expr& guard = Expr::boolean(true));

/// The elements of a small tensor that depends only on constants and sizes, in row-major order. Shape arithmetic is
/// read this way, without changing the graph.
std::optional<std::vector<Expr>> known_elements(const Value& value);

}  // namespace eaves::ops
