#pragma once

#include "ir/graph.h"

namespace eaves::ops {

/// How the weights of a convolution, or of a product with one matrix, divide among its output channels.
struct Filters {
  Dims shape;
  int axis = 0;       ///< Of the output channels.
  int64_t count = 0;  ///< Its size.

  /// Nothing for any other node, or if the weights are empty or their shape is free.
  static std::optional<Filters> of(const Node& node);

  /// Calls `visit(position, output channel)` for each weight, in row-major order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    int64_t outer = 1;
    int64_t inner = 1;
    for (int other = 0; other < std::ssize(shape); ++other)
      if (other != axis) (other < axis ? outer : inner) *= shape[other];
    int64_t position = 0;
    for (int64_t row = 0; row < outer; ++row)
      for (int64_t channel = 0; channel < count; ++channel)
        for (const int64_t end = position + inner; position < end; ++position) visit(position, channel);
  }
};

}  // namespace eaves::ops
