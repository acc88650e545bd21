#pragma once

#include "backends/cpu/operations/operand.h"

namespace eaves::cpu {

/// A recurrence's weights, [gates, units, units], where they lie.
struct GateWeights {
  DType dtype;
  const std::byte* data;
  const Dims& shape;
  const Dims& strides;

  /// Packed, each gate is a product's B of this many floats.
  static int64_t floats_of_a_gate(int64_t units, const Kernels& kernels) {
    return round_up(units, kernels.panel) * units;
  }
  void pack_to(float* to, const Kernels& kernels) const;
};

}  // namespace eaves::cpu
