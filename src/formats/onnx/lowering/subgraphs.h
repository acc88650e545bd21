// What If, Loop and Scan share.
#pragma once

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/scope.h"

namespace eaves::onnx {

/// A condition or a trip count as a scalar. `what` completes "its...".
Value* single(const Call& call, Graph& graph, Value* value, DType dtype, std::string_view what);

std::optional<int64_t> known_constant(const Value& scalar);

void require_signature(const model::Graph& subgraph, size_t inputs, size_t outputs);

Results lower_subgraph(Scope& scope, const model::Graph& subgraph, const Results& inputs);

bool has_collection(const Call& call, const Results& values);

/// The rows that iterations lowered in place gave for one output, as one tensor. Without any, the declaration of a row
/// decides its type.
Value* stack_of(Graph& graph, Results rows, const model::Declaration& row);

/// Refuses to lower more iterations in place than is reasonable.
void check_iterations_in_place(int64_t count, const NeedsInlining& cause);

}  // namespace eaves::onnx
