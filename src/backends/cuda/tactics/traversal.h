#pragma once

#include "backends/cuda/codegen/kernel_writer.h"

namespace eaves::cuda {

/// An order in which to deal a tensor's elements out to threads, a vector of lanes to each.
struct Traversal {
  Shape shape;
  Dims order;              ///< The axes longer than 1, outermost first. Neighbouring threads differ in the last.
  int64_t lane_axis = -1;  ///< Lanes run along this axis or, if it is -1, along the whole order.
  int64_t lanes = 1;

  /// In the order in which a view lies in memory, with as many lanes as its size allows, up to `most_lanes`.
  static Traversal of(const View& view, const Site& site, int64_t most_lanes);

  Expr vectors() const { return floor_div(product(shape), lanes); }

  /// Declares the type Position, which can count the vectors and `also`, and vectors().
  void declare(KernelWriter& writer, const Expr& also = 0) const;
  /// Adds a parameter that counts the vectors, and returns the element of each of its lanes.
  Index index(Parameters& parameters, std::string_view name = "vector") const;
};

}  // namespace eaves::cuda
