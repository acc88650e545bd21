#include "backends/cuda/driver/driver.h"

#include <map>
#include <mutex>

#include "backends/cuda/cuda_backend.h"
#include "base/fail.h"

namespace eaves::cuda {
namespace {

std::string describe(const Driver& api, CUresult result) {
  const char* name = "unknown error";
  const char* meaning = "";
  if (api.error_name(result, &name) != CUDA_SUCCESS || api.error_string(result, &meaning) != CUDA_SUCCESS)
    return text("CUDA error {}", static_cast<int>(result));
  return text("{}, {}", meaning, name);
}

Driver load_driver() {
  Driver api;
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {.problem = "no NVIDIA driver is installed"};

  const auto need = [&](const char* name, auto& function) {
    if (!find_symbol(library, name, function))
      api.problem = text("the NVIDIA driver needs an update, being too old to have {}", name);
  };
#define EAVES_LOAD(member, symbol) need(#symbol, api.member);
  EAVES_DRIVER_FUNCTIONS(EAVES_LOAD)
#undef EAVES_LOAD
  need("cuEventElapsedTime", api.elapsed_time);
  need("cuGraphInstantiate", api.instantiate_graph);
  need("cuGraphAddKernelNode", api.add_kernel_node);
  need("cuGraphExecKernelNodeSetParams", api.update_kernel_node);
  find_symbol(library, "cuGraphExecChildGraphNodeSetParams", api.update_child_graph);
  find_symbol(library, "cuStreamGetCaptureInfo_v2", api.capture_info);
  find_symbol(library, "cuStreamUpdateCaptureDependencies", api.set_capture_dependencies);
  find_symbol(library, "cuGraphAddDependencies_v2", api.add_typed_edges);
  find_symbol(library, "cuTensorMapEncodeTiled", api.encode_tiled);
  find_symbol(library, "cuTensorMapEncodeIm2col", api.encode_im2col);
  if (!api.problem.empty()) return api;

  if (const CUresult result = api.init(0); result == CUDA_ERROR_NO_DEVICE) {
    api.problem = "the NVIDIA driver sees no GPU";
  } else if (result != CUDA_SUCCESS) {
    api.problem = text("the NVIDIA driver does not start ({})", describe(api, result));
  }
  return api;
}

/// 0 unless the address is allocated. It needs no current context.
uint64_t allocation_number(CUdeviceptr address) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
  uint64_t number = 0;
  void* result = &number;
  return driver().pointer_attributes(1, &attribute, &result, address) == CUDA_SUCCESS ? number : 0;
}

}  // namespace

const Driver& driver() {
  static const Driver* const api = new Driver(load_driver());  // Never destroyed: engines may outlive other statics.
  return *api;
}

std::optional<std::string> why_unavailable() {
  return driver().problem.empty() ? std::nullopt : std::optional(driver().problem);
}

void check(CUresult result, const char* action) {
  switch (result) {
    case CUDA_SUCCESS: return;
    case CUDA_ERROR_OUT_OF_MEMORY:
      fail(ErrorKind::Resource, "the GPU has too little free memory to {}; free some, or use a smaller batch", action);
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      fail(ErrorKind::Resource,
           "the NVIDIA driver cannot {} ({}), so it is probably older than the NVRTC that compiled that; update the "
           "driver, or build on this machine with an NVRTC of the driver's release",
           action, describe(driver(), result));
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
      fail(ErrorKind::Resource, "CUDA failed to {} ({}); see what nvidia-smi says of this GPU, or use another", action,
           describe(driver(), result));
    default: fail(ErrorKind::Internal, "CUDA failed to {} ({})", action, describe(driver(), result));
  }
}

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().capture_status(stream, &status), "query a stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

ContextWatch::ContextWatch(CUcontext context) {
  struct Watches {
    std::mutex mutex;
    std::map<CUcontext, ContextWatch> by_context;
  };
  static auto* const watches = new Watches;  // Like the bytes, it stays.
  const std::scoped_lock lock(watches->mutex);
  const auto [entry, is_new] = watches->by_context.try_emplace(context, ContextWatch());
  ContextWatch& watch = entry->second;
  if (is_new || !watch.is_alive()) {  // A new context may have a dead one's handle.
    const ContextScope scope(context);
    watch.number_ = driver().allocate(&watch.address_, 1) == CUDA_SUCCESS ? allocation_number(watch.address_) : 0;
  }
  *this = watch;
}

bool ContextWatch::is_alive() const noexcept { return number_ == 0 || allocation_number(address_) == number_; }

ContextScope::ContextScope(CUcontext context) noexcept {
  CUcontext current = nullptr;
  driver().current_context(&current);
  pushed_ = current != context && driver().push_context(context) == CUDA_SUCCESS;
  driver().exchange_capture_mode(&capture_mode_);
}

ContextScope::~ContextScope() {
  driver().exchange_capture_mode(&capture_mode_);
  CUcontext popped = nullptr;
  if (pushed_) driver().pop_context(&popped);
}

}  // namespace eaves::cuda
