// Primitives whose results depend on the order of the elements along an axis.
//
// Each has a quick loop for the host. Its expression, which serves a device without a kernel for it, takes time
// quadratic in the axis's size.
#pragma once

#include "ir/graph.h"

namespace eaves::ops {

extern const Primitive kCumulate, kTopK, kScatter;

/// Running sums or products: `combiner` is Add or Mul.
Value* cumulate(Graph& graph, Value* input, Op combiner, int64_t axis);

/// The Int64 positions of the `count` largest, or else smallest, elements, best first. Equal elements keep their
/// order, and NaN is the largest number.
Value* top_k(Graph& graph, Value* input, int64_t axis, const Expr& count, bool largest);

/// `input` with each of `updates` written to its own index, but along `axis` to where `indices` says. Those have the
/// updates' rank, and broadcast to them; negative ones count from the end, and one out of range fails the run.
///
/// An update is combined with what is there by Add, Mul, Min or Max. Without a combiner, the last one wins.
Value* scatter(Graph& graph, Value* input, Value* indices, Value* updates, int64_t axis, std::optional<Op> combiner);

}  // namespace eaves::ops
