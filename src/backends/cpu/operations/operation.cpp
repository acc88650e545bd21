#include "backends/cpu/operations/operation.h"

#include <algorithm>

#include "base/math.h"

namespace eaves::cpu {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushingBits = 0x8040;  // Of results, and of operands.
uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushingBits = 1 << 24;
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr uint64_t kFlushingBits = 0;
uint64_t float_mode() { return 0; }
void set_float_mode(uint64_t /*mode*/) {}
#endif

}  // namespace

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

FlushDenormals::FlushDenormals() : previous_(float_mode()) { set_float_mode(previous_ | kFlushingBits); }
FlushDenormals::~FlushDenormals() { set_float_mode(previous_); }

}  // namespace eaves::cpu
