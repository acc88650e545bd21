#pragma once

#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tactics/workload.h"
#include "plan/fusion.h"

namespace eaves::cuda {

/// Exact for a pool.
inline Multiply multiply_of(const Node& layer, const Site& site) {
  return layer.has(Trait::Contraction) ? site.multiply.at(&layer) : Multiply::Exact;
}

/// A layer with what is fused around it.
struct Problem {
  Layer layer;
  Match match;
  const Site* site;
  Multiply multiply;
  Workload work;

  /// For a match whose anchor is a Layer.
  static Problem of(const Match& match, const Site& site) {
    const Node& anchor = anchor_of(match);
    return {Layer::of(anchor).value(), match, &site, multiply_of(anchor, site), Workload::of(match, site)};
  }

  /// The type in which the tensor cores take the input.
  DType element_type() const { return has_8_bits(multiply) ? layer.input->dtype() : operand_type(multiply); }
  double optimal(const Expr& size) const { return cuda::optimal(size, *site); }
};

/// A tactic for a Layer and the elementwise nodes after it.
class LayerTactic : public GpuTactic {
 public:
  using GpuTactic::GpuTactic;

  std::vector<Match> match(const Node& anchor, const Site& site) const final {
    const std::optional<Layer> layer = Layer::of(anchor);
    if (!layer || !takes(*layer, multiply_of(anchor, site))) return {};
    return computes_its_input(*layer) ? with_prologues_and_epilogues(anchor, site)
                                      : with_epilogues({&anchor}, anchor, site);
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const final {
    return offers(std::make_shared<const Problem>(Problem::of(match, site)));
  }

 protected:
  virtual bool takes(const Layer& layer, Multiply multiply) const = 0;
  /// Whether the nodes before the layer are to join it too.
  virtual bool computes_its_input(const Layer& /*layer*/) const { return false; }
  virtual std::vector<Candidate> offers(const std::shared_ptr<const Problem>& problem) const = 0;
};

}  // namespace eaves::cuda
