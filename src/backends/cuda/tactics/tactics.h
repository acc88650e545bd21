// The families of kernels. Each pairs a file here, which matches and sizes it, with one in kernels/.
#pragma once

#include "backends/cuda/gpu.h"
#include "backends/cuda/tactics/layer.h"

namespace eaves::cuda {

// These three are behind all others: they take any shape, type and layout, on any GPU.
std::unique_ptr<Tactic> map_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> reduce_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> tiled_product_tactic(const Gpu& gpu);

std::unique_ptr<Tactic> mma_product_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> mma_layer_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> normalize_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> attention_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> window_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> matrix_vector_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> thin_input_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> thin_output_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> wgmma_tactic(const Gpu& gpu);

// These compute several layers.
std::unique_ptr<Tactic> thin_input_pool_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> separable_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> wgmma_siblings_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> wgmma_pool_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> wgmma_chain_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> wgmma_normalize_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> wgmma_thin_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> wgmma_together_tactic(const Gpu& gpu);

std::unique_ptr<Tactic> recurrence_tactic(const Gpu& gpu);

// These go through a tensor line by line.
std::unique_ptr<Tactic> scan_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> scatter_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> top_k_tactic(const Gpu& gpu);
std::unique_ptr<Tactic> suppress_overlaps_tactic(const Gpu& gpu);

std::unique_ptr<Tactic> custom_tactic(const Gpu& gpu);

// These call a library, where the device has it.
std::unique_ptr<Tactic> cudnn_tactic(const Gpu& gpu, Device& device);
std::unique_ptr<Tactic> cublas_lt_tactic(const Gpu& gpu, Device& device);

/// Whether the thin-input kernel takes a layer, which then needs no particular layout.
bool has_thin_input(const Layer& layer, Multiply multiply, const Gpu& gpu);

/// A tactic for one GPU, which must outlive it.
class GpuTactic : public Tactic {
 public:
  GpuTactic(std::string_view name, const Gpu& gpu) : name_(name), gpu_(gpu) {}

  std::string_view name() const final { return name_; }

 protected:
  const Gpu& gpu() const { return gpu_; }

 private:
  std::string_view name_;
  const Gpu& gpu_;
};

/// A tactic for one primitive, alone.
class NodeTactic : public GpuTactic {
 public:
  NodeTactic(std::string_view name, const Primitive& primitive, const Gpu& gpu)
      : GpuTactic(name, gpu), primitive_(primitive) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const final {
    if (!anchor.is(primitive_)) return {};
    return {Match::of({&anchor}, site)};
  }

 private:
  const Primitive& primitive_;
};

}  // namespace eaves::cuda
