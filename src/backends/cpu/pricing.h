#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "plan/pricing.h"

namespace eaves::cpu {

class CpuPricing : public Pricing {
 public:
  explicit CpuPricing(const Kernels& kernels) : kernels_(kernels) {}

  bool narrows_to(Multiply multiply) const override;
  std::optional<double> gain_us(const Node& node, Multiply multiply, const Bindings& sizes) const override;
  double conversion_us(int64_t elements) const override;

 private:
  const Kernels& kernels_;
};

}  // namespace eaves::cpu
