// What makes random numbers differ from one request to the next.
#pragma once

#include "ir/expr.h"

namespace eaves::ops {

inline constexpr std::string_view kNonce = "#nonce";

/// A symbol that each request binds to a new number. It reaches kernels as a size does, but no shape may mention it.
inline Expr nonce() { return Expr::symbol(std::string(kNonce)); }

}  // namespace eaves::ops
