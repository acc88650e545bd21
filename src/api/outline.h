#pragma once

#include "ir/graph.h"
#include "ir/outline.h"
#include "model/model.h"

namespace eaves::api {

/// The nodes of a model and its subgraphs. TensorFlow's functions are opened where they are first called; an ONNX
/// function stays one node, as it does in errors. `lowered` tells which outputs were chosen.
Outline outline_of(const Model& model, const Graph& lowered);

}  // namespace eaves::api
