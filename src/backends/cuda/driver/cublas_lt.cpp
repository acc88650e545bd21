// cuBLASLt from CUDA 11 on, loaded at run time. Its matrices are column-major, so a pixel is a column.
#include "backends/cuda/driver/libraries.h"

#if __has_include(<cublasLt.h>)

#include <cublasLt.h>

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace eaves::cuda {
namespace {

constexpr int kMostAlgorithms = 4;

#define EAVES_CUBLAS_FUNCTIONS(X)                        \
  X(version, cublasLtGetVersion)                         \
  X(create, cublasLtCreate)                              \
  X(destroy, cublasLtDestroy)                            \
  X(create_product, cublasLtMatmulDescCreate)            \
  X(set_in_product, cublasLtMatmulDescSetAttribute)      \
  X(destroy_product, cublasLtMatmulDescDestroy)          \
  X(create_matrix, cublasLtMatrixLayoutCreate)           \
  X(destroy_matrix, cublasLtMatrixLayoutDestroy)         \
  X(create_wishes, cublasLtMatmulPreferenceCreate)       \
  X(set_in_wishes, cublasLtMatmulPreferenceSetAttribute) \
  X(destroy_wishes, cublasLtMatmulPreferenceDestroy)     \
  X(find_algorithms, cublasLtMatmulAlgoGetHeuristic)     \
  X(multiply, cublasLtMatmul)

struct Api {
  EAVES_CUBLAS_FUNCTIONS(EAVES_DECLARE_FUNCTION)

  static void check(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS)
      fail(ErrorKind::Internal, "cuBLASLt failed (status {})", static_cast<int>(status));
  }

  template <class Object, class... Arguments>
  static std::shared_ptr<Object> make(cublasStatus_t (*make_one)(Object**, Arguments...),
                                      cublasStatus_t (*release)(Object*),
                                      std::type_identity_t<Arguments>... arguments) {
    Object* object = nullptr;
    check(make_one(&object, arguments...));
    return {object, release};
  }

  template <class Value>
  void set(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(set_in_product(product, attribute, static_cast<const void*>(&value), sizeof(Value)));
  }

  template <class Value>
  void set(cublasLtMatmulPreference_t wishes, cublasLtMatmulPreferenceAttributes_t attribute, Value value) const {
    check(set_in_wishes(wishes, attribute, &value, sizeof value));
  }
};

std::optional<Api> load_api() {
  void* library = open_first(kCublasLtNames);
  if (library == nullptr) return std::nullopt;
  Api api;
  return EAVES_CUBLAS_FUNCTIONS(EAVES_FIND_FUNCTION) true ? std::optional(api) : std::nullopt;
}

struct Descriptors {
  std::shared_ptr<cublasLtMatmulDescOpaque_t> product;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> weights, input, output;

  Descriptors(const Api& api, const LibraryCall& call) {
    const auto describe = [&](int64_t bits, int64_t rows, int64_t columns, int64_t pitch) {
      return Api::make(api.create_matrix, api.destroy_matrix, bits == 16 ? CUDA_R_16F : CUDA_R_32F, rows, columns,
                       pitch);
    };
    const int64_t depth = call.input_shape.at(1);
    const int64_t filters = call.output_shape.at(1);
    const int64_t pixels = call.output_shape.at(3);
    weights = describe(call.input_bits, depth, filters, depth);
    input = describe(call.input_bits, depth, pixels, call.input_strides.at(3));
    output = describe(call.output_bits, filters, pixels, call.output_strides.at(3));
    product = Api::make(api.create_product, api.destroy_product,
                        call.allows_tf32 != 0 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
    api.set(product.get(), CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    api.set(product.get(), CUBLASLT_MATMUL_DESC_EPILOGUE,
            call.ends_in_relu != 0 ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
  }
};

class CublasLt final : public Library {
 public:
  CublasLt(const Api& api, CUcontext context, cublasLtHandle_t handle)
      : api_(api), context_(context), handle_(owned(handle, api.destroy, context)) {}

  int64_t version() const override { return static_cast<int64_t>(api_.version()); }

  std::vector<Algorithm> algorithms_for(const LibraryCall& call, int64_t most_workspace_bytes) override {
    const ContextScope scope(context_);
    const Descriptors of(api_, call);
    const auto wishes = Api::make(api_.create_wishes, api_.destroy_wishes);
    api_.set(wishes.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace_bytes);
    // A split depth is to add up in float32, and in a fixed order.
    api_.set(wishes.get(), CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
             uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto alignment : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                                 CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
      api_.set(wishes.get(), alignment, uint32_t{kBufferAlignment});

    std::array<cublasLtMatmulHeuristicResult_t, kMostAlgorithms> found{};
    int count = 0;
    if (api_.find_algorithms(handle_.get(), of.product.get(), of.weights.get(), of.input.get(), of.output.get(),
                             of.output.get(), wishes.get(), kMostAlgorithms, found.data(),
                             &count) != CUBLAS_STATUS_SUCCESS)
      return {};
    std::vector<Algorithm> algorithms;
    for (const cublasLtMatmulHeuristicResult_t& result : std::span(found).first(count))
      algorithms.push_back(
          {{std::begin(result.algo.data), std::end(result.algo.data)}, static_cast<int64_t>(result.workspaceSize)});
    return algorithms;
  }

  void enqueue(const LibraryCall& call, const Operands& operands, Stream stream) override {
    const ContextScope scope(context_);
    const Descriptors of(api_, call);
    api_.set(of.product.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.bias);
    cublasLtMatmulAlgo_t algorithm{};
    require(call.algorithm.size() == std::size(algorithm.data),
            "the engine's plan names an algorithm that cuBLASLt lacks");
    std::ranges::copy(call.algorithm, std::begin(algorithm.data));
    const float one = 1;
    const float residual_share = operands.residual != nullptr ? 1 : 0;
    Api::check(api_.multiply(handle_.get(), of.product.get(), &one, operands.weights, of.weights.get(), operands.input,
                             of.input.get(), &residual_share,
                             operands.residual != nullptr ? operands.residual : operands.output, of.output.get(),
                             operands.output, of.output.get(), &algorithm, operands.workspace.data(),
                             operands.workspace.size(), static_cast<cudaStream_t>(stream)));
  }

 private:
  Api api_;
  CUcontext context_;
  std::shared_ptr<cublasLtContext> handle_;
};

}  // namespace

std::shared_ptr<Library> open_cublas_lt(CUcontext context) {
  const std::optional<Api> api = load_api();
  const ContextScope scope(context);
  cublasLtHandle_t handle = nullptr;
  if (!api || api->create(&handle) != CUBLAS_STATUS_SUCCESS) return nullptr;
  return std::make_shared<CublasLt>(*api, context, handle);
}

}  // namespace eaves::cuda

#else

std::shared_ptr<eaves::cuda::Library> eaves::cuda::open_cublas_lt(CUcontext /*context*/) { return nullptr; }

#endif
