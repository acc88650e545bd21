#include "backends/cpu/operations/any_filters.h"
#include "backends/cpu/tactics/cost.h"
#include "backends/cpu/tactics/filters.h"
#include "backends/cpu/tactics/step_writer.h"
#include "backends/cpu/tactics/tactics.h"
#include "base/text.h"
#include "ops/window.h"
#include "plan/fusion.h"

namespace eaves::cpu {
namespace {

PackedConstant packed_filters(const Node& node, const Kernels& kernels) {
  const Value& weights = *node.inputs[1];
  const AnyFilters filters{weights.constant->shape(), ops::groups_of(node), node.is(ops::kConvTranspose)};
  return {{&weights},
          text("{} groups of {} for panels of {}", filters.groups, node.primitive->name, kernels.panel),
          [filters, &weights, &kernels] {
            Tensor packed(DType::Float32, {filters.packed_floats(kernels)});
            filters.pack_to(packed.mutable_data<float>(), DType::Float32, floats_of(weights).data(),
                            evaluate(row_major_strides(weights.shape()), {}), kernels);
            return packed;
          }};
}

Kernel generate(const Match& match, const Site& site, const Kernels& kernels) {
  const Node& node = anchor_of(match);
  const Value& weights = *node.inputs[1];
  const ops::Window window = ops::Window::of(node);
  StepWriter writer("any_convolution", match, site);
  writer.add(*node.inputs[0]);
  if (weights.constant)
    writer.add(packed_filters(node, kernels));
  else
    writer.add(weights);
  writer.set("is_packed", int64_t{weights.constant.has_value()});
  writer.set("is_transposed", int64_t{node.is(ops::kConvTranspose)});
  writer.set("weights", weights.shape());
  writer.set("groups", ops::groups_of(node));
  writer.set("size", window.size);
  writer.set("strides", window.strides);
  writer.set("dilations", window.dilations);
  writer.set("pads", window.pads_before);
  writer.add_epilogue(node);
  return writer.finish();
}

class AnyConvolutionTactic final : public CpuTactic {
 public:
  explicit AnyConvolutionTactic(const Kernels& kernels) : CpuTactic("any convolution", kernels) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    if (!is_float_convolution(anchor) || layer_of(anchor)) return {};
    return with_epilogues({&anchor}, anchor, site);
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Node& node = anchor_of(match);
    const double products = optimal(node.primitive->flops(node), site) / 2;
    return {{"patches", overhead_us(match, site, kernels()) + arithmetic_us(products, kernels()),
             [match, &site, this] { return generate(match, site, kernels()); }}};
  }
};

}  // namespace

bool is_float_convolution(const Node& node) {
  return (node.is(ops::kConv) || node.is(ops::kConvTranspose)) && node.inputs[0]->rank() > 2 &&
         widens_to_float32(node.inputs[0]->dtype());
}

std::unique_ptr<Tactic> any_convolution_tactic(const Kernels& kernels) {
  return std::make_unique<AnyConvolutionTactic>(kernels);
}

}  // namespace eaves::cpu
