#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/scratch.h"

namespace eaves::cpu {

/// A matrix of floats of any width, and how to bring parts of it into the form that a product reads.
struct Operand {
  DType dtype;
  const std::byte* data;
  int64_t row_pitch, column_pitch;

  /// The matrix that starts so many elements further on.
  Operand shifted(int64_t elements) const;
  /// Null unless a product can read it as A where it lies.
  const float* in_place() const;

  void copy_to(float* to, int64_t to_pitch, int64_t rows, int64_t columns, const Kernels& kernels) const;
  /// As a product's A: itself, or else a copy in `scratch`.
  Matrix as_rows(Scratch& scratch, int64_t rows, int64_t columns, const Kernels& kernels) const;
  /// As a product's B, in `scratch`.
  Matrix as_panels(Scratch& scratch, int64_t rows, int64_t columns, const Kernels& kernels) const;
  /// As a product's B, whose depth is the rows.
  void pack_to(float* to, int64_t rows, int64_t columns, const Kernels& kernels) const;
};

}  // namespace eaves::cpu
