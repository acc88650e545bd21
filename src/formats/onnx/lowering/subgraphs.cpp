#include "formats/onnx/lowering/subgraphs.h"

#include <algorithm>

#include "base/fail.h"
#include "formats/common/size_arithmetic.h"
#include "ops/compose.h"
#include "ops/movement.h"

namespace eaves::onnx {

Value* single(const Call& call, Graph& graph, Value* value, DType dtype, std::string_view what) {
  require(
      call.scope().collection_of(value) == nullptr && value->dtype() == dtype && !differ(product(value->shape()), 1),
      "its {} must be a single {}, but is {}", what, to_string(dtype), to_string(value->type));
  return reshaped(graph, value, {});
}

std::optional<int64_t> known_constant(const Value& scalar) {
  const std::optional<std::vector<Expr>> known = ops::known_elements(scalar);
  return known ? formats::as_size(known->front()).constant() : std::nullopt;
}

void require_signature(const model::Graph& subgraph, size_t inputs, size_t outputs) {
  require(subgraph.inputs.size() == inputs && subgraph.outputs.size() == outputs,
          "its subgraph '{}' has {} inputs and {} outputs, not {} and {}", subgraph.name, subgraph.inputs.size(),
          subgraph.outputs.size(), inputs, outputs);
}

Results lower_subgraph(Scope& scope, const model::Graph& subgraph, const Results& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) scope.bind(subgraph.inputs[i].name, inputs[i]);
  return scope.lower(subgraph);
}

bool has_collection(const Call& call, const Results& values) {
  return std::ranges::any_of(values, [&](const Value* value) { return call.scope().collection_of(value) != nullptr; });
}

Value* stack_of(Graph& graph, Results rows, const model::Declaration& row) {
  for (Value*& each : rows) each = reshaped(graph, each, joined({{1}, each->shape()}));
  if (!rows.empty()) return ops::concat(graph, rows, 0);
  const auto* dtype = std::get_if<DType>(&row.type);
  require(dtype != nullptr, "it runs no iteration, and its body does not declare the type of '{}'", row.name);
  Shape shape = {0};
  for (size_t axis = 0; row.shape && axis < row.shape->size(); ++axis)
    shape.emplace_back((*row.shape)[axis].size.value_or(0));
  return zeros(graph, *dtype, shape);
}

void check_iterations_in_place(int64_t count, const NeedsInlining& cause) {
  constexpr int64_t kMost = 4096;
  if (count > kMost)
    fail(ErrorKind::Unsupported, "it runs more than {} times, and each needs a graph of its own because {} varies",
         kMost, cause.topic);
}

}  // namespace eaves::onnx
