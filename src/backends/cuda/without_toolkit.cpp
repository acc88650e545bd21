#ifndef EAVES_HAS_CUDA

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/event.h"
#include "backends/cuda/survey.h"
#include "backends/cuda/toolkit.h"
#include "base/fail.h"

namespace eaves::cuda {
namespace {

constexpr const char* kReason = "this eaves was built without CUDA's headers";

[[noreturn]] void refuse() {
  fail(ErrorKind::Resource, "{}; build it again with CUDA_HOME set to a CUDA toolkit, or use --device cpu", kReason);
}

}  // namespace

std::optional<std::string> why_unavailable() { return kReason; }
std::shared_ptr<Device> open_device(std::optional<int> /*ordinal*/) { refuse(); }
std::unique_ptr<Event> create_event(Device& /*device*/) { refuse(); }
void survey(System& /*system*/) {}
const Gpu& gpu_of(const Device& /*device*/) { refuse(); }
std::shared_ptr<Library> library_of(Device& /*device*/, std::string_view /*name*/) { refuse(); }
std::string describe_compiler(const Gpu& /*gpu*/) { refuse(); }
Tensor compile_kernel(const std::string& /*source*/, const Gpu& /*gpu*/) { refuse(); }

}  // namespace eaves::cuda

#endif
