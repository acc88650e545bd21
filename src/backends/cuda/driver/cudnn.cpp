// cuDNN 8 or 9, loaded at run time. Its older interface is the one that both have, and Jetson Xavier ends at 8.
#include "backends/cuda/driver/libraries.h"

#if __has_include(<cudnn.h>)

#include <cudnn.h>

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace eaves::cuda {
namespace {

#define EAVES_CUDNN_FUNCTIONS(X)                              \
  X(version, cudnnGetVersion)                                 \
  X(error_string, cudnnGetErrorString)                        \
  X(create, cudnnCreate)                                      \
  X(destroy, cudnnDestroy)                                    \
  X(set_stream, cudnnSetStream)                               \
  X(create_tensor, cudnnCreateTensorDescriptor)               \
  X(set_tensor, cudnnSetTensor4dDescriptorEx)                 \
  X(destroy_tensor, cudnnDestroyTensorDescriptor)             \
  X(create_filter, cudnnCreateFilterDescriptor)               \
  X(set_filter, cudnnSetFilter4dDescriptor)                   \
  X(destroy_filter, cudnnDestroyFilterDescriptor)             \
  X(create_window, cudnnCreateConvolutionDescriptor)          \
  X(set_window, cudnnSetConvolution2dDescriptor)              \
  X(set_groups, cudnnSetConvolutionGroupCount)                \
  X(set_math, cudnnSetConvolutionMathType)                    \
  X(destroy_window, cudnnDestroyConvolutionDescriptor)        \
  X(create_activation, cudnnCreateActivationDescriptor)       \
  X(set_activation, cudnnSetActivationDescriptor)             \
  X(destroy_activation, cudnnDestroyActivationDescriptor)     \
  X(workspace_bytes, cudnnGetConvolutionForwardWorkspaceSize) \
  X(convolve, cudnnConvolutionBiasActivationForward)

struct Api {
  EAVES_CUDNN_FUNCTIONS(EAVES_DECLARE_FUNCTION)

  void check(cudnnStatus_t status) const {
    if (status != CUDNN_STATUS_SUCCESS) fail(ErrorKind::Internal, "cuDNN failed ({})", error_string(status));
  }

  template <class Object>
  std::shared_ptr<Object> make(cudnnStatus_t (*make_one)(Object**), cudnnStatus_t (*release)(Object*)) const {
    Object* object = nullptr;
    check(make_one(&object));
    return {object, release};
  }
};

std::optional<Api> load_api() {
  void* library = open_first(kCudnnNames);
  if (library == nullptr) return std::nullopt;
  Api api;
  return EAVES_CUDNN_FUNCTIONS(EAVES_FIND_FUNCTION) true ? std::optional(api) : std::nullopt;
}

struct Descriptors {
  std::shared_ptr<cudnnTensorStruct> input, bias, output;
  std::shared_ptr<cudnnFilterStruct> filter;
  std::shared_ptr<cudnnConvolutionStruct> window;
  std::shared_ptr<cudnnActivationStruct> activation;

  Descriptors(const Api& api, const LibraryCall& call)
      : filter(api.make(api.create_filter, api.destroy_filter)),
        window(api.make(api.create_window, api.destroy_window)),
        activation(api.make(api.create_activation, api.destroy_activation)) {
    const auto at = [](const Dims& sizes, size_t axis) { return static_cast<int>(sizes.at(axis)); };
    const cudnnDataType_t type = call.input_bits == 16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
    const auto describe = [&](const Dims& shape, const Dims& strides) {
      auto tensor = api.make(api.create_tensor, api.destroy_tensor);
      api.check(api.set_tensor(tensor.get(), type, at(shape, 0), at(shape, 1), at(shape, 2), at(shape, 3),
                               at(strides, 0), at(strides, 1), at(strides, 2), at(strides, 3)));
      return tensor;
    };
    const int filters = at(call.output_shape, 1);
    const auto groups = static_cast<int>(call.groups);
    input = describe(call.input_shape, call.input_strides);
    bias = describe({1, filters, 1, 1}, {filters, 1, filters, filters});
    output = describe(call.output_shape, call.output_strides);
    api.check(api.set_filter(filter.get(), type, CUDNN_TENSOR_NHWC, filters, at(call.input_shape, 1) / groups,
                             at(call.filter, 0), at(call.filter, 1)));
    api.check(api.set_window(window.get(), at(call.padding, 0), at(call.padding, 1), at(call.strides, 0),
                             at(call.strides, 1), at(call.dilations, 0), at(call.dilations, 1), CUDNN_CROSS_CORRELATION,
                             CUDNN_DATA_FLOAT));
    api.check(api.set_groups(window.get(), groups));
    api.check(api.set_math(window.get(), call.input_bits == 16   ? CUDNN_TENSOR_OP_MATH
                                         : call.allows_tf32 != 0 ? CUDNN_DEFAULT_MATH
                                                                 : CUDNN_FMA_MATH));
    api.check(api.set_activation(activation.get(),
                                 call.ends_in_relu != 0 ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY,
                                 CUDNN_PROPAGATE_NAN, 0));
  }
};

class Cudnn final : public Library {
 public:
  Cudnn(const Api& api, CUcontext context, cudnnHandle_t handle)
      : api_(api), context_(context), handle_(owned(handle, api.destroy, context)) {}

  int64_t version() const override { return static_cast<int64_t>(api_.version()); }

  /// Only one algorithm takes every activation, and it chooses among its kernels by itself.
  std::vector<Algorithm> algorithms_for(const LibraryCall& call, int64_t most_workspace_bytes) override {
    constexpr auto kAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
    const std::scoped_lock lock(mutex_);
    const ContextScope scope(context_);
    const Descriptors of(api_, call);
    size_t bytes = 0;
    const cudnnStatus_t status = api_.workspace_bytes(handle_.get(), of.input.get(), of.filter.get(), of.window.get(),
                                                      of.output.get(), kAlgorithm, &bytes);
    if (status != CUDNN_STATUS_SUCCESS || std::cmp_greater(bytes, most_workspace_bytes)) return {};
    return {{{kAlgorithm}, static_cast<int64_t>(bytes)}};
  }

  void enqueue(const LibraryCall& call, const Operands& operands, Stream stream) override {
    const std::scoped_lock lock(mutex_);
    const ContextScope scope(context_);
    const Descriptors of(api_, call);
    const float one = 1;
    const float residual_share = operands.residual != nullptr ? 1 : 0;
    api_.check(api_.set_stream(handle_.get(), static_cast<cudaStream_t>(stream)));
    const cudnnStatus_t status =
        api_.convolve(handle_.get(), &one, of.input.get(), operands.input, of.filter.get(), operands.weights,
                      of.window.get(), static_cast<cudnnConvolutionFwdAlgo_t>(call.algorithm.at(0)),
                      operands.workspace.data(), operands.workspace.size(), &residual_share, of.output.get(),
                      operands.residual != nullptr ? operands.residual : operands.output, of.bias.get(), operands.bias,
                      of.activation.get(), of.output.get(), operands.output);
    api_.check(status);
  }

 private:
  Api api_;
  CUcontext context_;
  std::shared_ptr<cudnnContext> handle_;
  std::mutex mutex_;
};

}  // namespace

std::shared_ptr<Library> open_cudnn(CUcontext context) {
  const std::optional<Api> api = load_api();
  const ContextScope scope(context);
  cudnnHandle_t handle = nullptr;
  if (!api || api->create(&handle) != CUDNN_STATUS_SUCCESS) return nullptr;
  return std::make_shared<Cudnn>(*api, context, handle);
}

}  // namespace eaves::cuda

#else

std::shared_ptr<eaves::cuda::Library> eaves::cuda::open_cudnn(CUcontext /*context*/) { return nullptr; }

#endif
