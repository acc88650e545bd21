#pragma once

#include "plan/backend.h"

namespace eaves {

/// A constant as expressions load it. Where only elementwise nodes read it, as they do a positional encoding, its axes
/// lie in the order of their results', so that neighbouring elements stay neighbours. Any other is row-major.
struct OperandConstant {
  Layout layout;
  PackedConstant packed;

  static OperandConstant of(const Value& constant, const Site& site);
};

}  // namespace eaves
