#include "backends/cuda/driver/custom_call.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/fail.h"
#include "plan/host_device.h"

namespace eaves::cuda {

CustomCall::CustomCall(const Step& step, ops::CustomKernel kernel, std::shared_ptr<const Module> module)
    : step_(&step),
      kernel_(std::move(kernel)),
      module_(std::move(module)),
      words_(step.inputs.size() + step.outputs.size() + kernel_.scalars.size() + kernel_.grid.size()),
      arguments_(words_.size()) {
  CUmodule handle = dynamic_cast<const CudaModule&>(*module_).handle.get();
  check(driver().module_function(&idle_, handle, "eaves_idle"), "find a kernel");
  require(driver().module_function(&function_, handle, kernel_.name.c_str()) == CUDA_SUCCESS,
          "the custom kernel '{}' must be declared extern \"C\" __global__", kernel_.name);
  require(driver().set_function_attribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                          static_cast<int>(kernel_.shared_bytes)) == CUDA_SUCCESS,
          "the custom kernel '{}' asks for {} of shared memory, which this GPU cannot give", kernel_.name,
          describe_bytes(kernel_.shared_bytes));
}

bool CustomCall::bind(const Frame& frame) {
  bool changed = false;
  auto word = words_.begin();
  const auto set = [&](int64_t value) { changed |= std::exchange(*word++, value) != value; };
  for (const auto* views : {&step_->inputs, &step_->outputs})
    for (const View& view : *views) set(reinterpret_cast<int64_t>(address_of(view, frame)));
  for (const Expr& scalar : kernel_.scalars)
    set(is_float(scalar.dtype()) ? std::bit_cast<uint32_t>(static_cast<float>(scalar->real))
                                 : evaluate(scalar, frame.sizes));
  for (const Expr& blocks : kernel_.grid) set(evaluate(blocks, frame.sizes));
  return changed;
}

CUDA_KERNEL_NODE_PARAMS CustomCall::node_parameters() {
  constexpr int64_t kMostOuterBlocks = 65535;
  std::ranges::transform(words_, arguments_.begin(), [](int64_t& word) { return &word; });
  const auto grid = std::span(words_).last<3>();
  require(grid[0] <= kMaxSize && std::max(grid[1], grid[2]) <= kMostOuterBlocks,
          "the custom kernel '{}' has a grid of {} for this request, which is more than CUDA allows", kernel_.name,
          to_string(Dims(grid.begin(), grid.end())));
  const bool is_empty = std::ranges::min(grid) <= 0;
  const auto size = [&](int64_t wanted) { return is_empty ? 1 : static_cast<unsigned>(wanted); };
  return {.func = is_empty ? idle_ : function_,
          .gridDimX = size(grid[0]),
          .gridDimY = size(grid[1]),
          .gridDimZ = size(grid[2]),
          .blockDimX = size(kernel_.block[0]),
          .blockDimY = size(kernel_.block[1]),
          .blockDimZ = size(kernel_.block[2]),
          .sharedMemBytes = is_empty ? 0 : static_cast<unsigned>(kernel_.shared_bytes),
          .kernelParams = arguments_.data()};
}

}  // namespace eaves::cuda
