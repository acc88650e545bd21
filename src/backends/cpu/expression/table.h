#pragma once

#include "backends/cpu/expression/program.h"

namespace eaves::cpu {

/// A function from bytes to bytes, such as the activation of a model that quantises after every operator.
struct Table {
  Expr index;
  std::vector<uint8_t> entries;  ///< 256 of them. Indices and entries count from the lowest value of their type.

  /// If `value` is a byte that depends on nothing but one other byte.
  static std::optional<Table> of(const Expr& value, const Kernels& kernels);
};

constexpr float lowest_byte(DType dtype) { return dtype == DType::Int8 ? -128 : 0; }

}  // namespace eaves::cpu
