#pragma once

#include <cmath>

#include "plan/backend.h"

namespace eaves::cuda {

/// What any kernel for a match must do, at the optimal sizes. Cost models start from it.
struct Workload {
  double read_bytes = 0;  ///< Constants aside, whose size depends on their packing.
  double written_bytes = 0;
  double results = 0;
  /// For each result, in the nodes that do not loop.
  double instructions = 0;
  /// For each term of a loop over a window, where a generic kernel works out its place and whether it is padding.
  double window_instructions = 0;

  static Workload of(const Match& match, const Site& site);

  double bytes() const { return read_bytes + written_bytes; }
};

/// A count, for the arithmetic of cost models.
constexpr double real(int64_t count) { return static_cast<double>(count); }

/// The time of two activities that mostly overlap.
inline double overlapped(double a, double b) { return std::cbrt(a * a * a + b * b * b); }

/// A size at its optimum.
double optimal(const Expr& size, const Site& site);

/// The largest power of two up to `most` that is known to divide a size.
int64_t lanes_within(const Expr& size, int64_t most);

/// The bytes of one element as a value is stored.
int64_t element_bytes(const Value& value, const Site& site);

}  // namespace eaves::cuda
