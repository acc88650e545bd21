// The way back: from primitives to an ONNX Model, and from that to a file.
#pragma once

#include "ir/graph.h"
#include "model/model.h"

namespace eaves::onnx {

/// The graph in standard operators of opset 18, or of a later one if it needs that. Inputs, outputs and named values
/// keep their names, and nodes take those of their sources. The graph must be tidy.
Model raise(const Graph& graph);

/// How a tensor of a graph with these inputs is declared. A free size that an input has too keeps its name.
model::Declaration declare(std::string name, const TensorType& type, std::span<Value* const> inputs);

/// Where write() puts external data.
inline std::string data_file_of(const std::string& path) { return path + ".data"; }

/// Each file is replaced in one step. Weights go to external data on request, or if they would not fit the 2 GiB that
/// protobuf allows. Returns whether they did. Neither file may be among the model's `data_files`.
bool write(const Model& model, const std::string& path, bool external_data);

}  // namespace eaves::onnx
