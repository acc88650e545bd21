#include "backends/cpu/operations/any_filters.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "backends/cpu/operations/operation.h"

namespace eaves::cpu {
namespace {

int64_t offset_of_tap(int64_t tap, const Dims& shape, const Dims& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 2; tap /= shape[axis]) offset += tap % shape[axis] * strides[axis];
  return offset;
}

}  // namespace

int64_t AnyFilters::taps() const {
  return std::accumulate(shape.begin() + 2, shape.end(), int64_t{1}, std::multiplies());
}

int64_t AnyFilters::packed_floats(const Kernels& kernels) const {
  return groups * depth() * (is_depthwise(kernels) ? 1 : round_up(columns(), kernels.panel));
}

void AnyFilters::pack_to(float* to, DType dtype, const std::byte* from, const Dims& strides,
                         const Kernels& kernels) const {
  if (is_depthwise(kernels)) {
    for (int64_t tap = 0; tap < taps(); ++tap)
      Operand{dtype, from, 0, strides[0]}
          .shifted(offset_of_tap(tap, shape, strides))
          .copy_to(to + tap * groups, groups, 1, groups, kernels);
    return;
  }
  const Operand all{dtype, from, strides[is_transposed ? 0 : 1], strides[is_transposed ? 1 : 0]};
  const int64_t panels = ceil_div(columns(), kernels.panel);
  run_tasks(groups * panels, [&](int64_t task) {
    const int64_t first = task % panels * kernels.panel;
    const Operand panel = all.shifted(task / panels * (shape[0] / groups) * strides[0] + first * all.column_pitch);
    for (int64_t tap = 0; tap < taps(); ++tap)
      panel.shifted(offset_of_tap(tap, shape, strides))
          .pack_to(to + (task * depth() + tap * channels()) * kernels.panel, channels(),
                   std::min(kernels.panel, columns() - first), kernels);
  });
}

}  // namespace eaves::cpu
