#pragma once

#include "backends/cpu/operations/operand.h"

namespace eaves::cpu {

/// The weights of a convolution of any rank, or of a transposed one.
struct AnyFilters {
  Dims shape;
  int64_t groups;
  bool is_transposed;

  /// Of one group: its input channels, and its output channels.
  int64_t channels() const { return is_transposed ? shape[0] / groups : shape[1]; }
  int64_t columns() const { return is_transposed ? shape[1] : shape[0] / groups; }
  int64_t taps() const;
  int64_t depth() const { return taps() * channels(); }
  /// Whether each channel is a group, and there are enough of them to fill the lanes of a vector.
  bool is_depthwise(const Kernels& kernels) const {
    return channels() == 1 && columns() == 1 && groups >= kernels.lanes;
  }

  /// Depthwise weights are packed as [tap][channel]. The others are a product's B for each group, whose depth is in
  /// that order too.
  int64_t packed_floats(const Kernels& kernels) const;
  void pack_to(float* to, DType dtype, const std::byte* from, const Dims& strides, const Kernels& kernels) const;
};

}  // namespace eaves::cpu
