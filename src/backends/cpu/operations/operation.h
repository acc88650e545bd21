// The run-time half of each tactic. It knows only its step's views and parameters.
#pragma once

#include <algorithm>

#include "backends/cpu/expression/machine.h"
#include "backends/cpu/flush_denormals.h"
#include "base/math.h"
#include "base/parallel.h"
#include "plan/plan.h"

namespace eaves::cpu {

/// A step, ready to run at any sizes. How its work is shared among threads never changes its results.
class Operation {
 public:
  virtual ~Operation() = default;

  virtual void run(const Call& call) = 0;
};

/// A step's parameter "operation" names one of these.
std::unique_ptr<Operation> map_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> direct_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> word_direct_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> any_convolution_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> winograd_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> window_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> chain_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> product_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> attention_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> recurrence_operation(const Step& step, const Kernels& kernels);

/// What the padding of a layer of bytes holds.
inline uint8_t fill_of(const Step& step) {
  return step.parameters.find("fill") != nullptr ? static_cast<uint8_t>(step.parameters.get<int64_t>("fill")) : 0;
}

/// A shape or its strides at this run's sizes. `numbers` keeps its memory from run to run.
inline const Dims& evaluate_into(Dims& numbers, const Shape& shape, const Bindings& sizes) {
  numbers.resize(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) numbers[axis] = evaluate(shape[axis], sizes);
  return numbers;
}

/// So many weights stay in the second cache while activations stream through it.
inline constexpr int64_t kCachedFloats = 32 << 10;

/// A parallel_for that does not allocate.
template <class Task>
void run_tasks(int64_t count, const Task& task) {
  parallel_for(count, std::cref(task));
}

/// Into how many tasks to cut so many operations: enough to even out the threads, and each worth handing over.
int64_t tasks_for(double operations);

/// One of nearly equal parts of a length.
struct Share {
  int64_t first, count;

  /// All but the last start and end at multiples of `unit`. There must be no more parts than units.
  static Share of(int64_t part, int64_t parts, int64_t length, int64_t unit = 1);
  int64_t end() const { return first + count; }
};

/// Cuts a stretch at each multiple of `width`, and calls `action(line, the part within it)`.
template <class Action>
void for_each_line(Share stretch, int64_t width, const Action& action) {
  if (stretch.count <= 0) return;
  for (int64_t line = stretch.first / width, first = stretch.first % width; stretch.count > 0; ++line, first = 0) {
    const Share part{first, std::min(width - first, stretch.count)};
    action(line, part);
    stretch.count -= part.count;
  }
}

/// Cuts a stretch into the fewest nearly equal parts of at most `most`, and calls `action` with each.
template <class Action>
void for_each_part(Share stretch, int64_t most, const Action& action, int64_t unit = 1) {
  const int64_t parts = ceil_div(ceil_div(stretch.count, unit), std::max<int64_t>(most / unit, 1));
  for (int64_t i = 0; i < parts; ++i) {
    const Share part = Share::of(i, parts, stretch.count, unit);
    action(Share{stretch.first + part.first, part.count});
  }
}

}  // namespace eaves::cpu
