#pragma once

#include "backends/cuda/driver/graph_executable.h"
#include "ops/custom.h"

namespace eaves::cuda {

/// A custom operator's kernel, with its arguments for the latest request. The context must be current.
class CustomCall {
 public:
  CustomCall(const Step& step, ops::CustomKernel kernel, std::shared_ptr<const Module> module);

  /// Works the arguments out again. Returns whether they changed.
  bool bind(const Frame& frame);

  /// Points into this object.
  CUDA_KERNEL_NODE_PARAMS node_parameters();

 private:
  const Step* step_;
  ops::CustomKernel kernel_;
  std::shared_ptr<const Module> module_;
  CUfunction function_ = nullptr;
  CUfunction idle_ = nullptr;
  /// The arguments, and then the grid. The driver reads as many of each one's low bytes as its parameter has.
  std::vector<int64_t> words_;
  std::vector<void*> arguments_;
};

}  // namespace eaves::cuda
