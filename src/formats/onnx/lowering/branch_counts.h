// A count that is found inside a region cannot shape what leaves it, and keeps the whole region on the host. So a
// branch that counts is cut there: each piece runs in an If of its own, and the graph around them reads the counts.
#pragma once

#include "formats/onnx/lowering/scope.h"

namespace eaves::onnx {

/// Whether the branches read counts, and no other sizes. Only a count has a value, 0, for when its branch does not run.
bool need_cutting(const Graph& yes, const Graph& no);

/// Runs `branch` on `arguments` where the Bool scalar `runs` is true. Returns its outputs, which mean nothing
/// otherwise.
Results run_in_pieces(Graph& graph, Value* runs, const Graph& branch, const Results& arguments);

}  // namespace eaves::onnx
