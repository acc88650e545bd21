// The ONNX format: from a file's bytes to a Model, and from a Model to primitives.
#pragma once

#include "base/file.h"
#include "ir/graph.h"
#include "model/model.h"

namespace eaves::onnx {

/// Whether the bytes begin as an ONNX model does. A truncated model still looks like one.
bool looks_like_model(std::span<const std::byte> bytes);

/// A model's file under the name "", and those of its external data under their locations.
using Files = std::map<std::string, SharedBytes>;

/// Weights are borrowed in place. External data must lie beside `path`, which is empty for a model from memory.
/// Empty, truncated and foreign files are each refused with a message of their own, which does not name the file.
Model read(const SharedBytes& file, const std::string& path, Files* used = nullptr);
Model read(const Files& files);

/// `outputs` names the tensors to compute, and inputs that they do not need are dropped. Empty means the model's own
/// outputs, and keeps all its inputs.
///
/// Each free size of an input becomes a symbol, named by its dim_param or else "INPUT[axis]". A name that starts with
/// '%', as only index variables may, gets a backslash in front.
///
/// Throws NeedsRequest for a model that has no one graph for all requests; see request.h.
Graph lower(const Model& model, const std::vector<std::string>& outputs);

}  // namespace eaves::onnx
