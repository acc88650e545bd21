// Attention without a softmax, as in EfficientViT, multiplies a product of two activations by a third. That grows with
// the cube of the activations and with the number of tokens, and only a later division brings it back.
#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace eaves::builder {

/// The results of both such products, and what follows from them up to that division or the next layer.
std::unordered_set<const Value*> find_stacked_products(const Graph& graph);

}  // namespace eaves::builder
