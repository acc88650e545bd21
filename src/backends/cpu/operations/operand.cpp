#include "backends/cpu/operations/operand.h"

#include <algorithm>

#include "base/elements.h"

namespace eaves::cpu {

Operand Operand::shifted(int64_t elements) const {
  return {dtype, data + elements * (dtype == DType::Float32 ? 4 : 2), row_pitch, column_pitch};
}

const float* Operand::in_place() const {
  return dtype == DType::Float32 && column_pitch == 1 ? reinterpret_cast<const float*>(data) : nullptr;
}

void Operand::copy_to(float* to, int64_t to_pitch, int64_t rows, int64_t columns, const Kernels& kernels) const {
  if (const float* from = in_place()) return kernels.copy_rows(to, to_pitch, from, row_pitch, rows, columns);
  if (dtype == DType::Float32)
    return kernels.gather_rows(to, to_pitch, reinterpret_cast<const float*>(data), row_pitch, column_pitch, rows,
                               columns);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      to[row * to_pitch + column] = static_cast<float>(read_real(dtype, data, row * row_pitch + column * column_pitch));
}

Matrix Operand::as_rows(Scratch& scratch, int64_t rows, int64_t columns, const Kernels& kernels) const {
  if (in_place() != nullptr) return {in_place(), row_pitch};
  float* const copy = scratch.reserve(rows * columns);
  copy_to(copy, columns, rows, columns, kernels);
  return {copy, columns};
}

Matrix Operand::as_panels(Scratch& scratch, int64_t rows, int64_t columns, const Kernels& kernels) const {
  float* const panels = scratch.reserve(round_up(columns, kernels.panel) * rows);
  pack_to(panels, rows, columns, kernels);
  return {panels, rows * kernels.panel};
}

void Operand::pack_to(float* to, int64_t rows, int64_t columns, const Kernels& kernels) const {
  const int64_t panel = kernels.panel;
  for (int64_t first = 0; first < columns; first += panel, to += rows * panel) {
    if (columns - first < panel) std::fill_n(to, rows * panel, 0.0F);
    shifted(first * column_pitch).copy_to(to, panel, rows, std::min(panel, columns - first), kernels);
  }
}

}  // namespace eaves::cpu
