// Sizes that depend on data. Each is a symbol like any other, which a kReadSize node binds during the run.
#pragma once

#include "ir/graph.h"

namespace eaves::ops {

/// Binds "symbol" to its operand, an Int64 scalar. With a "bound" it is a count, from 0 to that.
/// It has no result, so Graph::tidy() keeps it, ahead of all that mentions the symbol.
extern const Primitive kReadSize;

/// The value of an integer scalar that counts something, as a size. A plan serves a wide range of counts, and the
/// tighter the bound, the likelier a run need not pause. One that is negative or above `bound` fails the run.
Expr read_count(Graph& graph, Value* scalar, const Expr& bound = kMaxSize);

/// The elements of an integer tensor of static shape, of either sign, and clamped far beyond any size. What mentions
/// them is planned for their exact values when a run first meets those, and so sees them as constants.
std::vector<Expr> read_integers(Graph& graph, Value* integers);

/// Whether one of those two made the symbol of this name.
bool is_data_size(std::string_view symbol);

/// What a kReadSize node binds.
struct DataSize {
  Expr symbol;
  std::optional<Expr> bound;  ///< A count's. It may mention the inputs' sizes, and those read earlier.
  std::string origin;         ///< The node, for messages.

  static DataSize of(const Node& read_size);

  /// Adds the symbol to `sizes`. Refuses a count that is out of bounds.
  void bind(int64_t value, Bindings& sizes) const;
};

/// Whether a shape mentions a size that a node of `region` reads, and so means nothing outside.
bool is_sized_within(const Graph& region, const Shape& shape);

/// Whether any of the node's regions reads a size, at any depth.
bool reads_sizes_inside(const Node& node);

}  // namespace eaves::ops
