// The CUDA driver, loaded at run time.
#pragma once

#include <cuda.h>

#include <memory>
#include <string>

#include "backends/cuda/driver/shared_library.h"

namespace eaves::cuda {

// (member, symbol). The symbols are the oldest that serve, so that old drivers do.
#define EAVES_DRIVER_FUNCTIONS(X)                             \
  X(init, cuInit)                                             \
  X(version, cuDriverGetVersion)                              \
  X(error_name, cuGetErrorName)                               \
  X(error_string, cuGetErrorString)                           \
  X(device_count, cuDeviceGetCount)                           \
  X(device, cuDeviceGet)                                      \
  X(device_name, cuDeviceGetName)                             \
  X(device_attribute, cuDeviceGetAttribute)                   \
  X(retain_primary_context, cuDevicePrimaryCtxRetain)         \
  X(current_context, cuCtxGetCurrent)                         \
  X(context_device, cuCtxGetDevice)                           \
  X(push_context, cuCtxPushCurrent_v2)                        \
  X(pop_context, cuCtxPopCurrent_v2)                          \
  X(memory_info, cuMemGetInfo_v2)                             \
  X(allocate, cuMemAlloc_v2)                                  \
  X(free, cuMemFree_v2)                                       \
  X(allocate_host, cuMemHostAlloc)                            \
  X(free_host, cuMemFreeHost)                                 \
  X(copy, cuMemcpyAsync)                                      \
  X(copy_rows, cuMemcpy2DAsync_v2)                            \
  X(pointer_attributes, cuPointerGetAttributes)               \
  X(fill, cuMemsetD8Async)                                    \
  X(create_stream, cuStreamCreate)                            \
  X(destroy_stream, cuStreamDestroy_v2)                       \
  X(synchronize_stream, cuStreamSynchronize)                  \
  X(create_event, cuEventCreate)                              \
  X(destroy_event, cuEventDestroy_v2)                         \
  X(record_event, cuEventRecord)                              \
  X(await_event, cuStreamWaitEvent)                           \
  X(synchronize_event, cuEventSynchronize)                    \
  X(load_module, cuModuleLoadData)                            \
  X(unload_module, cuModuleUnload)                            \
  X(module_function, cuModuleGetFunction)                     \
  X(set_function_attribute, cuFuncSetAttribute)               \
  X(launch_kernel, cuLaunchKernel)                            \
  X(create_graph, cuGraphCreate)                              \
  X(add_child_graph, cuGraphAddChildGraphNode)                \
  X(begin_capture, cuStreamBeginCapture_v2)                   \
  X(end_capture, cuStreamEndCapture)                          \
  X(capture_status, cuStreamIsCapturing)                      \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode) \
  X(destroy_graph, cuGraphDestroy)                            \
  X(launch_graph, cuGraphLaunch)                              \
  X(destroy_graph_instance, cuGraphExecDestroy)

/// Functions whose signature the header has since changed are declared here as the symbol has them.
struct Driver {
  EAVES_DRIVER_FUNCTIONS(EAVES_DECLARE_FUNCTION)
  CUresult (*elapsed_time)(float*, CUevent, CUevent) = nullptr;
  CUresult (*instantiate_graph)(CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t) = nullptr;
  /// These read only the first version of the structure, which the later one extends.
  CUresult (*add_kernel_node)(CUgraphNode*, CUgraph, const CUgraphNode*, size_t,
                              const CUDA_KERNEL_NODE_PARAMS*) = nullptr;
  CUresult (*update_kernel_node)(CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS*) = nullptr;

  /// Null before CUDA 11.1.
  decltype(&::cuGraphExecChildGraphNodeSetParams) update_child_graph = nullptr;
  /// These two are null before CUDA 11.3.
  CUresult (*capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                           size_t*) = nullptr;
  CUresult (*set_capture_dependencies)(CUstream, CUgraphNode*, size_t, unsigned) = nullptr;
  /// Null before CUDA 12.3.
  CUresult (*add_typed_edges)(CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*,
                              size_t) = nullptr;
  /// Null before CUDA 12.0, whose drivers no GPU with TMA runs on.
  decltype(&::cuTensorMapEncodeTiled) encode_tiled = nullptr;
  decltype(&::cuTensorMapEncodeIm2col) encode_im2col = nullptr;

  /// Why the driver or its GPUs cannot be used; empty if they can.
  std::string problem;
};

/// Loads and initialises the driver at the first call.
const Driver& driver();

/// Throws unless the driver succeeded at `action`, such as "copy memory".
void check(CUresult result, const char* action);

/// Whether the caller is recording the stream's work into a graph of its own.
bool is_capturing(CUstream stream);

/// Makes a context current, and restores the caller's afterwards. Meanwhile the thread may allocate and load, which a
/// caller's stream capture would otherwise forbid.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) noexcept;
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_ = false;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Tells whether a caller has since destroyed a context, as PyCUDA does at exit while engines still live. Its handle
/// cannot be asked then. So this watches a byte that was allocated in it, whose number the driver never gives again.
class ContextWatch {
 public:
  explicit ContextWatch(CUcontext context);

  bool is_alive() const noexcept;

 private:
  ContextWatch() = default;

  CUdeviceptr address_ = 0;
  uint64_t number_ = 0;  ///< 0 if there was no memory for the byte. The context then counts as alive.
};

/// Owns a handle of the driver's or a library's, and releases it within its context, unless it has gone with that.
template <class Object, class Status>
std::shared_ptr<Object> owned(Object* handle, Status (*release)(Object*), CUcontext context) {
  return {handle, [=, watch = ContextWatch(context)](Object* object) {
            if (!watch.is_alive()) return;
            const ContextScope scope(context);
            release(object);
          }};
}

}  // namespace eaves::cuda
