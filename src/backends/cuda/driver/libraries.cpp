#include "backends/cuda/driver/libraries.h"

#include <cstdlib>

namespace eaves::cuda {

std::shared_ptr<Library> Libraries::find(std::string_view name) {
  if (const char* wanted = std::getenv("EAVES_CUDA_LIBRARIES"); wanted != nullptr && std::string_view(wanted) == "none")
    return nullptr;
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = opened_.try_emplace(std::string(name));
  if (is_new && name == kCudnn) entry->second = open_cudnn(context_);
  if (is_new && name == kCublasLt) entry->second = open_cublas_lt(context_);
  return entry->second;
}

}  // namespace eaves::cuda
