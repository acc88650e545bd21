#pragma once

#include <string>

#include "base/reporter.h"

namespace eaves::builder {

/// The right to time kernels on a GPU, among all builds that share a cache. Timings taken side by side would be noise,
/// and the cache would keep it. Compiling needs no turn, so such builds still overlap.
class Turn {
 public:
  /// Waits for it, and can be cancelled meanwhile. Without a folder there is no waiting.
  Turn(const std::string& cache_folder, const Reporter& reporter);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

 private:
  int lock_ = -1;
};

}  // namespace eaves::builder
