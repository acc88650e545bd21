// What the kernels have in common that go through a tensor line by line, because the order along one axis matters.
#pragma once

#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tactics/workload.h"

namespace eaves::cuda {

/// A shape as lines along one axis, numbered in row-major order.
struct Lines {
  Shape shape;
  int64_t axis;

  const Expr& length() const { return shape[axis]; }
  Expr count() const;
  Index index(const Expr& line, const Expr& position) const;

  /// Declares sizes_fit(), lines(), length(), and `result(args, line, position)`, which points into the node's result.
  void declare(KernelWriter& writer, const Node& node) const;
  /// Declares `name(args, line, position, values)`, which evaluates `formula` for positions below `extent`.
  void declare_reader(KernelWriter& writer, std::string_view name, const Expr& extent,
                      const std::function<Expr(const Index&)>& formula) const;
};

/// The least power of two that is at least `count`, but within two others.
int64_t power_of_two_for(double count, int64_t least, int64_t most);

}  // namespace eaves::cuda
