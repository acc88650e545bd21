#include "backends/cpu/pricing.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/tactics/cost.h"
#include "backends/cpu/tactics/tactics.h"

namespace eaves::cpu {
namespace {

/// What it takes to requantise a sum and to widen a byte, in multiply-adds.
constexpr double kRequantisingCost = 5;
constexpr double kWideningCost = 2;

double fastest_us(const LayerGeometry& layer, Multiply multiply, const Site& site, const Kernels& kernels) {
  const auto us_with = [&](int64_t tile) { return Method::of(layer, tile, site, kernels, multiply).us; };
  return has_three_by_three(layer) ? std::min({us_with(1), us_with(2), us_with(4)}) : us_with(1);
}

}  // namespace

bool CpuPricing::narrows_to(Multiply multiply) const {
  // FP16 only slows a processor. This shows what a GPU's would do to a model's answers.
  if (multiply == Multiply::Fp16) return std::getenv("EAVES_CPU_FP16") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  return multiply == Multiply::Bf16 && kernels_.dots->bfloats.multiply != nullptr;
}

std::optional<double> CpuPricing::gain_us(const Node& node, Multiply multiply, const Bindings& sizes) const {
  const std::optional<LayerGeometry> layer = geometry_to_price(node);
  if (multiply != Multiply::Int8 || !layer || !has_few_axes(node)) return std::nullopt;
  const Site site{.optimal_sizes = sizes};
  const double inputs = optimal(product(layer->input->shape()), site);
  const double outputs = optimal(product(node.output()->shape()), site);
  const double saved_us = moving_us((sizeof(float) - 1) * (inputs + outputs));
  const double in_products_us = is_depthwise(*layer) ? -arithmetic_us(kWideningCost * inputs, kernels_)
                                                     : fastest_us(*layer, Multiply::Exact, site, kernels_) -
                                                           fastest_us(*layer, multiply, site, kernels_);
  return saved_us + in_products_us - arithmetic_us(kRequantisingCost * outputs, kernels_);
}

double CpuPricing::conversion_us(int64_t elements) const {
  const auto count = static_cast<double>(elements);
  return kStepMicroseconds + moving_us((sizeof(float) + 1) * count) + arithmetic_us(kElementCost * count, kernels_);
}

}  // namespace eaves::cpu
