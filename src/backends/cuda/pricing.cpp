#include "backends/cuda/pricing.h"

#include <algorithm>
#include <cmath>

#include "backends/cuda/limits.h"
#include "base/elements.h"
#include "base/math.h"
#include "ops/matmul.h"
#include "ops/window.h"

namespace eaves::cuda {
namespace {

/// A thin layer has kernels of its own, which gain nothing from 8 bits.
constexpr int64_t kThinChannels = 4;
/// The share of the tensor cores' published rate that a layer reaches.
constexpr double kEfficiency = 0.7;
/// What a result takes beyond a float layer's: it is converted, and has a scale to fetch.
constexpr double kRequantisingInstructions = 2;

/// A convolution or product, whether or not its weights are constant yet.
struct Outline {
  double inputs, results, weights;
  int64_t depth;  ///< The channels that a tile of filters reads at each tap.
  int64_t taps = 1;

  Outline(const Node& node, const Bindings& sizes) {
    const auto count = [&](const Value* value) {
      return static_cast<double>(evaluate(product(value->shape()), sizes));
    };
    inputs = count(node.inputs[0]);
    results = count(node.output());
    weights = count(node.inputs[1]);
    depth = evaluate(node.is(ops::kMatMul) ? node.inputs[0]->shape().back() : node.inputs[1]->shape()[1], sizes);
    if (node.is(ops::kMatMul)) return;
    taps = element_count(ops::Window::of(node).size);
    if (ops::groups_of(node) > 1) depth = std::max<int64_t>(depth, 32);
  }

  double time_us(int64_t element_bytes, const Gpu& gpu) const {
    // The tensor cores go through as many bytes of depth in either type, 32 at a time.
    const double flops = results * static_cast<double>(taps * round_up(depth * element_bytes, 32));
    return std::hypot(1e6 * flops / (kEfficiency * published_limits(gpu).fp16_flops_per_s),
                      gpu.transfer_us((inputs + results + weights) * static_cast<double>(element_bytes)));
  }
};

bool is_depthwise(const Node& node) {
  return node.is(ops::kConv) && ops::groups_of(node) > 1 && node.inputs[1]->shape()[1] == 1;
}

bool has_few_filters(const Node& node) {
  return node.is(ops::kConv) && always(less_equal(node.output()->shape()[1], kThinChannels));
}

bool has_few_inputs(const Node& node) {
  return node.is(ops::kConv) && always(less_equal(node.inputs[0]->shape()[1], kThinChannels));
}

/// The nodes before and after a layer, past any activation between them. Null where there is no single one.
const Node* node_before(const Node& layer) {
  const Node* node = layer.inputs[0]->producer;
  while (node != nullptr && node->has(Trait::Elementwise) && !node->inputs.empty()) node = node->inputs[0]->producer;
  return node;
}

const Node* node_after(const Node& layer) {
  for (const Node* node = &layer; node->output()->users.size() == 1;) {
    node = node->output()->users[0];
    if (!node->has(Trait::Elementwise)) return node;
  }
  return nullptr;
}

/// Whether the tactics `separable` or `wgmma thin` would take it together with a neighbour. They save more than 8 bits
/// do.
bool is_fused_in_fp16(const Node& layer, const Gpu& gpu) {
  if (!layer.is(ops::kConv)) return false;
  const Node* before = node_before(layer);
  const Node* after = node_after(layer);
  if (after != nullptr && has_few_filters(*after) && gpu.has_wgmma()) return true;
  return element_count(ops::Window::of(layer).size) == 1 &&
         ((before != nullptr && is_depthwise(*before)) || (after != nullptr && is_depthwise(*after)));
}

}  // namespace

bool GpuPricing::narrows_to(Multiply multiply) const { return multiply == Multiply::Fp16 || priced_.has_mma(multiply); }

std::optional<double> GpuPricing::gain_us(const Node& node, Multiply multiply, const Bindings& sizes) const {
  const bool is_layer =
      node.is(ops::kMatMul) ? node.inputs[1]->rank() == 2 : node.is(ops::kConv) && node.inputs[0]->rank() <= 4;
  if (!is_layer || !priced_.has_mma(multiply)) return std::nullopt;
  if (is_depthwise(node) || has_few_inputs(node) || has_few_filters(node) || is_fused_in_fp16(node, priced_))
    return -priced_.step_us();
  const Outline layer(node, sizes);
  return layer.time_us(2, priced_) - layer.time_us(1, priced_) -
         priced_.issue_us(layer.results * kRequantisingInstructions, layer.results);
}

double GpuPricing::conversion_us(int64_t elements) const {
  return priced_.step_us() + priced_.transfer_us(3 * static_cast<double>(elements));
}

}  // namespace eaves::cuda
