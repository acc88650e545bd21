#pragma once

#include "backends/cuda/cache_hints.h"
#include "backends/cuda/driver/graph_executable.h"
#include "backends/cuda/launch.h"

namespace eaves::cuda {

/// One step's kernel, with its arguments for the latest request. The context must be current.
class KernelCall {
 public:
  KernelCall(const Step& step, std::shared_ptr<const Module> module, uint32_t* status);

  /// Has the kernel note its span at this address, from the next bind() on.
  void stamp_at(CUdeviceptr stamps) { stamps_ = stamps; }

  /// From the next bind() on.
  void set_hints(const CacheHints& hints) { hints_ = hints; }

  /// Works the arguments out again. Returns whether they changed.
  bool bind(const Frame& frame);

  /// Whether bind() could give other arguments for these buffers than for the last ones, sizes being equal.
  bool has_moved(std::span<std::byte* const> buffers, std::span<std::byte* const> before) const;

  /// Points into this object.
  CUDA_KERNEL_NODE_PARAMS node_parameters();

 private:
  /// The parameters of the kernel, or of one of those that share the launch.
  struct Part {
    CUtensorMap tensor_map{};
    Launch launch;
    std::vector<const View*> operands;
    std::vector<uint64_t> fields;
    uint32_t blocks = 0;

    void encode_tensor_map(const TensorMap& map, const Bindings& sizes);
  };

  bool bind(Part& part, const Frame& frame) const;

  const Step* step_;
  Launch launch_;
  std::shared_ptr<const Module> module_;
  CUfunction function_ = nullptr;
  uint32_t* status_;
  CUdeviceptr stamps_ = 0;
  CacheHints hints_;
  std::vector<Part> parts_;
  uint32_t part_count_ = 0;
  std::vector<void*> arguments_;
};

}  // namespace eaves::cuda
