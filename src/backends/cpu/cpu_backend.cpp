#include "backends/cpu/cpu_backend.h"

#include <algorithm>

#include "backends/cpu/pricing.h"
#include "backends/cpu/tactics/tactics.h"
#include "base/fail.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/resize.h"
#include "ops/window.h"
#include "plan/interpreted.h"

namespace eaves::cpu {
namespace {

/// Changes with the kernels, so that the cache's timings and verdicts are not taken for those of others.
constexpr int kKernelsVersion = 7;

/// Whether it is made of bytes, which come from an input of the graph with its axes in the same order. Storing them in
/// another order would take longer than quantising them.
bool is_quantized_input(const Value& value) {
  const Node* node = value.producer;
  while (node != nullptr && (node->has(Trait::Elementwise) || node->is(ops::kPad))) node = node->inputs[0]->producer;
  return is_byte(value.dtype()) && node == nullptr;
}

/// Whether it reaches the graph's outputs within a few nodes, none of which asks for another order of its axes.
bool leaves_as_it_is(const Value& value, int most_nodes = 6) {
  return std::ranges::all_of(value.users, [&](const Node* user) {
    const bool is_layer = user->has(Trait::Contraction) || user->is(ops::kPool);
    const bool keeps_order = user->is(ops::kReshape) || (user->has(Trait::KeepsAxes) && !is_layer);
    return most_nodes > 0 && keeps_order && leaves_as_it_is(*user->output(), most_nodes - 1);
  });
}

/// The second half of a separated resize, whose lines had better lie as its result does.
bool blends_lines_for_an_output(const Node& node) {
  const Node* first_half = node.is(ops::kResize) ? node.inputs[0]->producer : nullptr;
  return first_half != nullptr && first_half->is(ops::kResize) && leaves_as_it_is(*node.output());
}

bool has_no_kernel(const Node& node) {
  return (has_only_a_loop(node) && !is_float_recurrence(node)) || is_quadratic_as_a_map(node);
}

class CpuBackend final : public Backend, public CpuPricing {
 public:
  CpuBackend(std::shared_ptr<Device> device, const Kernels& kernels) : CpuPricing(kernels), device_(std::move(device)) {
    for (const auto make : {map_tactic, convolution_tactic, any_convolution_tactic, window_tactic, chain_tactic,
                            product_tactic, attention_tactic, recurrence_tactic})
      tactics_.push_back(make(kernels));
    tactics_.push_back(interpreting_tactic("loop", has_no_kernel));
  }

  const DeviceInfo& info() const override { return device_->info(); }
  std::shared_ptr<Device> device() const override { return device_; }

  /// The reference has loops for the other contractions, which beat their expressions.
  bool accepts(const Node& node) const override {
    if (has_only_a_loop(node)) return true;
    if (node.has(Trait::Contraction)) return layer_of(node) || is_float_product(node) || is_float_convolution(node);
    return node.primitive->element != nullptr;
  }
  bool interprets(const Node& node) const override { return has_no_kernel(node); }
  bool takes_any_view() const override { return true; }

  /// A layer's vectors run along its channels.
  LayoutWishes wishes(const Node& node, Multiply /*multiply*/) const override {
    if (blends_lines_for_an_output(node)) return {.inputs = {Layout::row_major(node.output()->rank(), 1)}};
    const std::optional<LayerGeometry> layer = layer_of(node);
    if (!layer && !is_float_convolution(node)) return {};
    const auto layout = node.is(ops::kMatMul) ? Layout::row_major : Layout::channels_last;
    LayoutWishes wishes{.output = layout(node.output()->rank(), 1)};
    if (!layer || !is_thin(*layer))
      wishes.inputs = {layout(node.inputs[0]->rank(), 1)};
    else if (is_quantized_input(*layer->input))
      wishes.inputs = {Layout::row_major(layer->input->rank(), 1)};
    return wishes;
  }

  std::span<const std::unique_ptr<Tactic>> tactics() const override { return tactics_; }
  bool is_tuned() const override { return true; }

  std::string compiler_fingerprint() const override { return text("{} {}", info().architecture, kKernelsVersion); }
  Tensor compile(const std::string& /*source*/) const override { broken("CPU kernels have no source"); }

 private:
  std::shared_ptr<Device> device_;
  std::vector<std::unique_ptr<Tactic>> tactics_;
};

}  // namespace

std::shared_ptr<Backend> backend_for(std::shared_ptr<Device> device) {
  const Kernels& kernels = *instruction_set_named(device->info().architecture).kernels;
  return std::make_shared<CpuBackend>(std::move(device), kernels);
}

}  // namespace eaves::cpu
