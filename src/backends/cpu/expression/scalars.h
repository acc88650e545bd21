// Arrays of Scalars, for the types and operations that have no vector form. They mean what ir/scalar.h says.
#pragma once

#include <array>

#include "ir/scalar.h"

namespace eaves::cpu {

/// `from` is the first operand's type. An operation with fewer than three operands has its last one last.
void compute(Op op, DType from, DType to, std::array<const Scalar*, 3> operands, Scalar* out, int64_t count);

/// Combines each total with its term. Totals stay 64 bits wide until round_totals().
void accumulate(Op combiner, DType dtype, const Scalar* terms, Scalar* totals, int64_t count);
void round_totals(DType dtype, Scalar* totals, int64_t count);

/// Between Scalars and elements `first`, `first + step` and so on.
void read_scalars(DType dtype, const std::byte* data, int64_t first, int64_t step, Scalar* out, int64_t count);
void write_scalars(DType dtype, std::byte* data, int64_t first, int64_t step, const Scalar* values, int64_t count);

}  // namespace eaves::cpu
