// Looking into a TensorFlow model, and cutting it, without lowering it.
#pragma once

#include "model/wiring.h"

namespace eaves::tensorflow {

/// Moves the nodes of the functions that the outputs call into the main graph, where their tensors can be named. A
/// node keeps its name if that is free, and otherwise goes under its caller's. Inputs become "NODE" and "NODE:PORT".
void inline_calls(Model& model);

/// The one spelling of a tensor's name: without ":0".
std::string plain_name(std::string tensor);

/// After inline_calls(): the main graph as ONNX would wire it. A node lists its first result, and the others that are
/// read or `mentioned`; of its control inputs, those that tie it to a branch count as read.
model::Graph outline_of(const Model& model, const std::vector<std::string>& mentioned);

/// The functions that a node runs, such as a loop's body.
std::vector<const model::Function*> functions_of(const Model& model, const model::Node& node);

/// Whether a tensor of an outline has a value for each iteration of a TensorFlow 1 loop.
bool lies_in_loop(const model::Wiring& outline, const std::string& tensor);

/// Whether a tensor of an outline could be an input: it holds numbers, and is no part of the control flow.
bool may_cross(const model::Wiring& outline, const std::string& tensor);

/// After inline_calls(): as model::cut(), but what is no longer needed stays, for lowering to pass over.
void cut(model::Graph& graph, const std::vector<model::Declaration>& inputs,
         const std::vector<model::Initializer>& constants, const std::vector<std::string>& outputs);

}  // namespace eaves::tensorflow
