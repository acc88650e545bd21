#pragma once

#include "ir/graph.h"

namespace eaves::ops {

extern const Primitive kMatMul;

/// a [..., M, K] times b [..., K, N], or b [..., N, K] if `transpose_b`, plus a bias [N] or null. Both have rank 2 or
/// more, and their leading axes broadcast.
Value* matmul(Graph& graph, Value* a, Value* b, Value* bias = nullptr, bool transpose_b = false);

bool transposes_b(const Node& matmul);

}  // namespace eaves::ops
