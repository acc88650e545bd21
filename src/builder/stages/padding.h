// Computing one node on tensors that are padded to their largest shape. The padding holds anything.
#pragma once

#include "ir/graph.h"

namespace eaves::builder {

/// A size that is data in the padded graph.
struct Count {
  Expr bound;    ///< Mentions no count.
  Value* value;  ///< An Int64 scalar within the bound.
};

using Counts = std::map<std::string, Count>;

/// Thrown for a size that has no known bound, and for a node that cannot work on padded tensors.
struct CannotPad : std::exception {};

/// The most that a size can be, as an expression without counts.
Expr padded_size(const Expr& size, const Counts& counts);
Shape padded_shape(const Shape& shape, const Counts& counts);

/// Adds to `graph` what computes the node's results from its padded `operands`. Gives nothing if only the node's
/// decomposition could.
std::optional<std::vector<Value*>> padded_results(Graph& graph, const Node& node, std::vector<Value*> operands,
                                                  const Counts& counts);

/// A tensor that starts with the elements of `padded` that lie within `shape`, in row-major order.
Value* compacted(Graph& graph, Value* padded, const Shape& shape, const Counts& counts);

}  // namespace eaves::builder
