#include "backends/cuda/tactics/traversal.h"

#include <algorithm>

#include "backends/cuda/tactics/workload.h"

namespace eaves::cuda {

Traversal Traversal::of(const View& view, const Site& site, int64_t most_lanes) {
  Traversal traversal{.shape = view.shape};
  for (int64_t axis = 0; axis < std::ssize(view.shape); ++axis)
    if (view.shape[axis] != 1) traversal.order.push_back(axis);
  std::ranges::stable_sort(traversal.order, std::greater(),
                           [&](int64_t axis) { return optimal(view.strides[axis], site); });

  // Lanes may cross from one axis into the next where no gap lies between them.
  Expr run = 1;
  for (auto axis = traversal.order.rbegin(); axis != traversal.order.rend() && view.strides[*axis] == run; ++axis)
    run = run * view.shape[*axis];
  traversal.lanes = lanes_within(run, most_lanes);
  return traversal;
}

void Traversal::declare(KernelWriter& writer, const Expr& also) const {
  // Half of an int's range leaves room for the last block's overshoot.
  const bool is_small = max(vectors(), also)->range.max < (int64_t{1} << 30);
  writer.declare(is_small ? "using Position = int;" : "using Position = i64;");
  writer.size("vectors", vectors());
}

Index Traversal::index(Parameters& parameters, std::string_view name) const {
  const Expr position = parameters.add_vector(name, product(shape), lanes);
  Shape sizes;
  for (const int64_t axis : order) sizes.push_back(axis == lane_axis ? floor_div(shape[axis], lanes) : shape[axis]);
  const Index at = unflatten(lane_axis < 0 ? position : floor_div(position, lanes), sizes);
  Index index(shape.size());
  for (size_t i = 0; i < order.size(); ++i)
    index[order[i]] = order[i] == lane_axis ? at[i] * lanes + lane_variable(lanes) : at[i];
  return index;
}

}  // namespace eaves::cuda
