#include "backends/cpu/tactics/cost.h"
#include "backends/cpu/tactics/step_writer.h"
#include "backends/cpu/tactics/tactics.h"
#include "ops/matmul.h"
#include "plan/fusion.h"

namespace eaves::cpu {
namespace {

Kernel generate(const Match& match, const Site& site) {
  const Node& node = anchor_of(match);
  StepWriter writer("product", match, site);
  writer.add_matrices("a", node, 0);
  writer.add_matrices("b", node, 1);
  writer.add_epilogue(node);
  return writer.finish();
}

class ProductTactic final : public CpuTactic {
 public:
  explicit ProductTactic(const Kernels& kernels) : CpuTactic("product", kernels) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    if (!is_float_product(anchor)) return {};
    // The convolution tactic packs a constant matrix ahead of time.
    if (LayerGeometry::of(anchor) && row_pitch_of(site.view(anchor.inputs[0]))) return {};
    return with_epilogues({&anchor}, anchor, site);
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Node& node = anchor_of(match);
    const double products = optimal(node.primitive->flops(node), site) / 2;
    return {{"packing b", overhead_us(match, site, kernels()) + arithmetic_us(products, kernels()),
             [match, &site] { return generate(match, site); }}};
  }
};

}  // namespace

bool is_float_product(const Node& node) { return node.is(ops::kMatMul) && widens_to_float32(node.inputs[0]->dtype()); }

std::unique_ptr<Tactic> product_tactic(const Kernels& kernels) { return std::make_unique<ProductTactic>(kernels); }

}  // namespace eaves::cpu
