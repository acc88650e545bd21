#pragma once

#include <cstdint>
#include <functional>

namespace eaves {

/// Limits parallel_for on the calling thread while it lives. 0 means all processors that the process may use.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ~ThreadLimit();
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int previous_;
};

/// How many threads a parallel_for from this thread may use.
int64_t thread_count();

/// Calls `task` for 0 to count - 1, in any order, and rethrows the first exception. Nested calls run in series.
/// Each thread starts on its own stretch of the indices, so that successive loops find their data in its cache.
void parallel_for(int64_t count, const std::function<void(int64_t)>& task);

}  // namespace eaves
