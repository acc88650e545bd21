#pragma once

#include "ir/graph.h"

namespace eaves::formats {

/// NumPy's einsum. Refusals speak of the node as "it".
Value* einsum(Graph& graph, std::string equation, std::span<Value* const> inputs);

}  // namespace eaves::formats
