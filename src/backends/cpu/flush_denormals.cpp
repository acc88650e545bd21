#include "backends/cpu/flush_denormals.h"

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

// Setting the mode is much dearer than reading it, and these nest.
FlushDenormals::FlushDenormals() : previous_(float_mode()) {
  if ((previous_ & kFlushingBits) != kFlushingBits) set_float_mode(previous_ | kFlushingBits);
}

FlushDenormals::~FlushDenormals() {
  if ((previous_ & kFlushingBits) != kFlushingBits) set_float_mode(previous_);
}

}  // namespace eaves::cpu
