#pragma once

#include "backends/cuda/gpu.h"
#include "plan/pricing.h"

namespace eaves::cuda {

/// Precisions are chosen before any tactic is, so this is a roofline, and knows which layers are fused only in FP16.
class GpuPricing : public Pricing {
 public:
  explicit GpuPricing(Gpu gpu) : priced_(std::move(gpu)) {}

  bool narrows_to(Multiply multiply) const override;
  std::optional<double> gain_us(const Node& node, Multiply multiply, const Bindings& sizes) const override;
  double conversion_us(int64_t elements) const override;

 private:
  Gpu priced_;
};

}  // namespace eaves::cuda
