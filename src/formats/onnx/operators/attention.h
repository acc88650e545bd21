// What the spellings of attention share.
#pragma once

#include "formats/onnx/lowering/operator.h"

namespace eaves::onnx {

/// [batch, length, heads * width] as [batch, heads, length, width]. A tensor with four axes is that already.
Value* split_heads(const Call& call, Value* packed, std::string_view heads_name);
Value* merge_heads(Graph& graph, Value* split);

/// A rotary embedding by ONNX Runtime's caches, whose width decides how many features turn. `heads` is split, and
/// `positions` is [batch, length].
Value* rotated(const Call& call, Value* heads, Value* positions, bool interleaved);
/// Those positions, from "position_ids", which has each token's or only the first's.
Value* positions_of(const Call& call, const Shape& heads);

/// The rest of com.microsoft.Attention, once one product has given the queries, the keys and the values side by side.
Results attend_to_projections(const Call& call, Value* all);

}  // namespace eaves::onnx
