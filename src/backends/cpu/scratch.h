#pragma once

#include <cstdlib>

#include "base/math.h"
#include "base/memory.h"

namespace eaves::cpu {

/// A pitch of an odd number of cache lines, so that rows which are used together do not compete for a set of the cache.
constexpr int64_t staggered(int64_t floats) { return round_up(floats, 16) | 16; }

/// Working memory that only grows, so that a steady state allocates nothing. Mostly each thread has its own.
class Scratch {
 public:
  /// Holds anything, and is valid until the next call.
  template <class T = float>
  T* reserve(int64_t count) {
    if (const auto bytes = count * static_cast<int64_t>(sizeof(T)); bytes > bytes_ || memory_ == nullptr) {
      memory_ = nullptr;
      memory_ = allocate_zeroed(bytes, kCacheLine);
      bytes_ = bytes;
    }
    return reinterpret_cast<T*>(memory_.get());
  }

 private:
  static constexpr size_t kCacheLine = 64;

  std::shared_ptr<std::byte> memory_;
  int64_t bytes_ = 0;
};

/// Padding: a line of `width` pixels, `pitch` apart, of `channels` zeros each. Valid until this thread asks for
/// another.
inline const float* zero_line(int64_t width, int64_t pitch, int64_t channels) {
  thread_local Scratch zeros;  // Never written.
  const int64_t reach = width * std::abs(pitch);
  return zeros.reserve(reach + channels) + (pitch < 0 ? reach : 0);
}

}  // namespace eaves::cpu
