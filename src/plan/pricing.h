#pragma once

#include "plan/backend.h"
#include "plan/layer_geometry.h"

namespace eaves {

/// What narrow arithmetic is worth on a back end, which derives from this if it can tell.
class Pricing {
 public:
  virtual ~Pricing() = default;

  /// For Multiply::Fp16 and Bf16: whether layers gain from it. If not, all stays float32.
  virtual bool narrows_to(Multiply multiply) const = 0;

  /// What a convolution or product of floats would save by Multiply::Int8 or Fp8, with 8-bit input and output, against
  /// FP16 or, where that gains nothing, float32. Its weights need not be constant yet. Nothing if there is no fast
  /// kernel for it: then it multiplies floats even in a quantised model.
  virtual std::optional<double> gain_us(const Node& layer, Multiply multiply, const Bindings& sizes) const = 0;

  /// What a step takes that does nothing but quantise a tensor.
  virtual double conversion_us(int64_t elements) const = 0;
};

/// On a back end that cannot tell, every layer gains and no conversion costs.
const Pricing& pricing_of(const Backend& backend);

}  // namespace eaves
