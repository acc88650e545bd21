// The run-time half of each tactic. It knows only its step's views and parameters.
#pragma once

#include "backends/cpu/expression/machine.h"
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
std::unique_ptr<Operation> winograd_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> window_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> chain_operation(const Step& step, const Kernels& kernels);
std::unique_ptr<Operation> product_operation(const Step& step, const Kernels& kernels);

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

/// While it lives, this thread takes denormal floats for zero. Many processors need a hundred cycles for each.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t previous_;
};

}  // namespace eaves::cpu
