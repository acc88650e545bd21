#include "api/sketch.h"

#include "backends/cuda/cuda_backend.h"
#include "plan/pricing.h"

namespace eaves::api {
namespace {

class WithoutCompiler final : public Backend, public Pricing {
 public:
  explicit WithoutCompiler(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  const DeviceInfo& info() const override { return backend_->info(); }
  std::shared_ptr<Device> device() const override { return nullptr; }
  bool accepts(const Node& node) const override { return backend_->accepts(node); }
  bool takes_any_view() const override { return backend_->takes_any_view(); }
  LayoutWishes wishes(const Node& node, Multiply multiply) const override { return backend_->wishes(node, multiply); }
  std::span<const std::unique_ptr<Tactic>> tactics() const override { return backend_->tactics(); }
  bool is_tuned() const override { return backend_->is_tuned(); }

  bool narrows_to(Multiply multiply) const override { return pricing_of(*backend_).narrows_to(multiply); }
  std::optional<double> gain_us(const Node& layer, Multiply multiply, const Bindings& sizes) const override {
    return pricing_of(*backend_).gain_us(layer, multiply, sizes);
  }
  double conversion_us(int64_t elements) const override { return pricing_of(*backend_).conversion_us(elements); }

  std::string compiler_fingerprint() const override { return "none"; }
  Tensor compile(const std::string& /*source*/) const override { return {DType::UInt8, {1}}; }

 private:
  std::shared_ptr<Backend> backend_;
};

}  // namespace

Machine sketching_machine(std::string_view target) {
  return Machine::of(std::make_shared<WithoutCompiler>(cuda::backend_for_target(target)));
}

}  // namespace eaves::api
