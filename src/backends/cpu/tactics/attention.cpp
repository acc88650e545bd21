#include "plan/attention.h"

#include "backends/cpu/tactics/cost.h"
#include "backends/cpu/tactics/step_writer.h"
#include "backends/cpu/tactics/tactics.h"

namespace eaves::cpu {
namespace {

Kernel generate(const Match& match, const Site& site, const Attention& attention) {
  StepWriter writer("attention", match, site);
  writer.add_matrices("queries", *attention.scoring, 0);
  writer.add_matrices("keys", *attention.scoring, 1);
  writer.add_matrices("values", *attention.mixing, 1);
  writer.set("depth", attention.depth);

  const Shape& shape = attention.weights().shape();
  const Index index = index_variables("%i", shape);
  writer.set({.value = cast(DType::Float32, writer.element_of(attention.weights(), index, attention.scoring)),
              .position = index.back(),
              .variables = index,
              .extents = shape,
              .whole_rows = true},
             "weights_");
  writer.add_epilogue(*attention.mixing);
  return writer.finish();
}

class AttentionTactic final : public CpuTactic {
 public:
  explicit AttentionTactic(const Kernels& kernels) : CpuTactic("attention", kernels) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    const std::optional<Attention> attention = Attention::starting_at(anchor, site);
    if (!attention || attention->columns == 1 || attention->columns->range.max > kLongestRow) return {};
    return with_epilogues(attention->nodes, *attention->mixing, site);
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Attention attention = Attention::starting_at(anchor_of(match), site).value();
    const double products =
        optimal(attention.batches * attention.rows * attention.columns * (attention.depth + attention.width), site);
    return {{"whole rows of scores", overhead_us(match, site, kernels()) + arithmetic_us(products, kernels()),
             [match, &site, attention] { return generate(match, site, attention); }}};
  }
};

}  // namespace

std::unique_ptr<Tactic> attention_tactic(const Kernels& kernels) { return std::make_unique<AttentionTactic>(kernels); }

}  // namespace eaves::cpu
