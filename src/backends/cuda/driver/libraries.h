#pragma once

#include <mutex>

#include "backends/cuda/driver/driver.h"
#include "backends/cuda/library.h"

namespace eaves::cuda {

/// Each is null where the library is not installed, does not start, or had no headers when eaves was compiled.
std::shared_ptr<Library> open_cudnn(CUcontext context);
std::shared_ptr<Library> open_cublas_lt(CUcontext context);

/// The libraries of one context. Each is opened when first wanted, since that takes up to a second.
class Libraries {
 public:
  explicit Libraries(CUcontext context) : context_(context) {}

  /// Null if it cannot be used.
  std::shared_ptr<Library> find(std::string_view name);

 private:
  CUcontext context_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Library>> opened_;
};

}  // namespace eaves::cuda
