// Lowering the operators that users register. It is here because their decompositions are spelt in ONNX's.
#pragma once

#include "ir/graph.h"
#include "model/model.h"

namespace eaves {
struct CustomOperator;
}

namespace eaves::onnx {

class Scope;

/// Null unless the node's operator is registered.
std::shared_ptr<const CustomOperator> custom_definition_of(const model::Node& node);

std::vector<Value*> lower_custom(Scope& scope, const CustomOperator& definition, std::vector<Value*> inputs,
                                 const model::Attributes& attributes);
/// For a model of another format.
std::vector<Value*> lower_custom(Graph& graph, const CustomOperator& definition, std::vector<Value*> inputs,
                                 const model::Attributes& attributes);

}  // namespace eaves::onnx
