#pragma once

#include "ir/expr.h"

namespace eaves::onnx {

/// An integer expression of sizes as an Int64, in the form in which sizes compare.
///
/// Exporters compute sizes in int32 (tf2onnx) or in floats (PyTorch). Those types are taken to be wide enough, so
/// that the detour does not hide which sizes are equal.
Expr as_size(const Expr& expr);

/// The Int64 that a floating-point expression of sizes plainly equals, if there is one.
std::optional<Expr> whole_number(const Expr& real);

}  // namespace eaves::onnx
