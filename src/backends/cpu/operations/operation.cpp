#include "backends/cpu/operations/operation.h"

namespace eaves::cpu {

int64_t tasks_for(double operations) {
  constexpr double kSmallestTask = 4e5;  // A few microseconds.
  constexpr int64_t kTasksPerThread = 4;
  const int64_t threads = thread_count();
  const auto most = static_cast<int64_t>(operations / kSmallestTask);
  if (threads == 1 || most < threads) return std::clamp<int64_t>(most, 1, threads);
  return std::min(most / threads, kTasksPerThread) * threads;
}

Share Share::of(int64_t part, int64_t parts, int64_t length, int64_t unit) {
  const int64_t units = ceil_div(length, unit);
  const int64_t first = units * part / parts * unit;
  return {first, std::min(units * (part + 1) / parts * unit, length) - first};
}

}  // namespace eaves::cpu
