#include "backends/cuda/cuda_backend.h"

#include "backends/cuda/kernel_files.h"
#include "backends/cuda/pricing.h"
#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/toolkit.h"
#include "base/hash.h"
#include "base/text.h"
#include "ops/custom.h"
#include "ops/ordering.h"
#include "ops/recurrence.h"
#include "ops/selection.h"

namespace eaves::cuda {
namespace {

class CudaBackend final : public Backend, public GpuPricing {
 public:
  CudaBackend(Gpu gpu, std::shared_ptr<Device> device)
      : GpuPricing(gpu), gpu_(std::move(gpu)), info_(gpu_.info()), device_(std::move(device)) {
    for (const auto make : {map_tactic,
                            reduce_tactic,
                            tiled_product_tactic,
                            mma_product_tactic,
                            mma_layer_tactic,
                            normalize_tactic,
                            attention_tactic,
                            window_tactic,
                            matrix_vector_tactic,
                            thin_input_tactic,
                            thin_input_pool_tactic,
                            thin_output_tactic,
                            wgmma_tactic,
                            wgmma_siblings_tactic,
                            wgmma_pool_tactic,
                            wgmma_chain_tactic,
                            wgmma_normalize_tactic,
                            wgmma_thin_tactic,
                            wgmma_together_tactic,
                            separable_tactic,
                            recurrence_tactic,
                            scan_tactic,
                            scatter_tactic,
                            top_k_tactic,
                            suppress_overlaps_tactic,
                            custom_tactic})
      tactics_.push_back(make(gpu_));
    if (device_ == nullptr) return;
    for (const auto make : {cudnn_tactic, cublas_lt_tactic}) tactics_.push_back(make(gpu_, *device_));
  }

  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<Device> device() const override { return device_; }

  bool accepts(const Node& node) const override {
    return node.primitive->element != nullptr || node.is(ops::kRecurrence) || node.is(ops::kTopK) ||
           node.is(ops::kSuppressOverlaps) || (node.is(ops::kCustom) && ops::CustomKernel::from(node.attributes));
  }
  bool takes_any_view() const override { return true; }

  /// Layers want their channels innermost, in rows that the copy engine can address.
  LayoutWishes wishes(const Node& node, Multiply multiply) const override {
    const std::optional<Layer> layer = Layer::of(node);
    if (!layer || layer->weights == nullptr) return {};
    LayoutWishes wishes{.output = layer->layout_for(*node.output())};
    if (!has_thin_input(*layer, multiply, gpu_)) wishes.inputs = {layer->layout_for(*layer->input)};
    return wishes;
  }

  std::span<const std::unique_ptr<Tactic>> tactics() const override { return tactics_; }
  bool is_tuned() const override { return true; }

  std::string compiler_fingerprint() const override {
    static const std::string files =
        digest(join(kernel_files(), "\n", [](const KernelFile& file) { return file.text; }));
    return text("{} {}", describe_compiler(gpu_), files);
  }

  Tensor compile(const std::string& source) const override { return compile_kernel(source, gpu_); }

 private:
  Gpu gpu_;
  DeviceInfo info_;
  std::shared_ptr<Device> device_;
  std::vector<std::unique_ptr<Tactic>> tactics_;
};

}  // namespace

int ordinal_of(const Device& device) { return gpu_of(device).ordinal; }

std::shared_ptr<Backend> backend_for(std::shared_ptr<Device> device) {
  Gpu gpu = gpu_of(*device);
  return std::make_shared<CudaBackend>(std::move(gpu), std::move(device));
}

std::shared_ptr<Backend> backend_for_target(std::string_view target) {
  return std::make_shared<CudaBackend>(Gpu::described(target), nullptr);
}

}  // namespace eaves::cuda
