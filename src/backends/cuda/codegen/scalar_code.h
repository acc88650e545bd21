// Single operations of an expression as CUDA C++.
#pragma once

#include "ir/expr.h"

namespace eaves::cuda {

/// The type that holds an expression in a register: float for all narrower floats, and int for an Int64 that fits.
std::string_view register_type(const Expr& expr);

/// A Constant, Select, Cast, unary or binary operation, given the code of its operands.
std::string scalar_code(const Expr& expr, std::span<const std::string> operands);

/// One step of a reduction of values like `like`.
std::string combine_code(Op combiner, const Expr& like, const std::string& a, const std::string& b);

}  // namespace eaves::cuda
