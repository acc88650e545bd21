// Which layers are to multiply 8 bits.
#pragma once

#include "builder/draft/precision_rules.h"
#include "plan/pricing.h"

namespace eaves::builder {

struct LayerChoice {
  enum class Verdict { EightBits, NotAllowed, NoScale, NoKernel, NoFaster };

  Node* layer = nullptr;
  Precision precision = Precision::Int8;  ///< What the rules allow it.
  Verdict verdict = Verdict::EightBits;
  double gain_us = 0;
  /// Whether all readers of its input, such as residual sums and pools, take the codes. The floats are then never
  /// stored.
  bool shares_codes = false;

  bool is_chosen() const { return verdict == Verdict::EightBits; }
};

inline Multiply multiply_of_codes(bool are_floats) { return are_floats ? Multiply::Fp8 : Multiply::Int8; }

/// For each quantizable layer of a prepared graph, in order. The chosen ones save the most time, after the cost of the
/// conversions that no kernel absorbs.
std::vector<LayerChoice> choose_layers(const Graph& graph, const Pricing& pricing, const PlanOptions& options,
                                       const Bindings& sizes);

/// The elements of a shape. Sizes that only a run tells count as 1.
int64_t typical_count(std::span<const Expr> shape, const Bindings& sizes);

}  // namespace eaves::builder
