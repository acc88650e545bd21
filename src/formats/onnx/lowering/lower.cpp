#include <algorithm>
#include <unordered_set>

#include "base/fail.h"
#include "formats/common/lowering.h"
#include "formats/onnx/lowering/scope.h"
#include "formats/onnx/onnx.h"
#include "model/prune.h"

namespace eaves::onnx {
namespace {

/// Returns the inputs that eaves cannot take, described.
std::vector<std::string> bind_inputs(Scope& scope, const model::Graph& source) {
  std::vector<std::string> unsupported;
  for (const model::Declaration& input : source.inputs) {
    require(!std::holds_alternative<std::monostate>(input.type), "input '{}' has no type; declare one", input.name);
    const auto* opaque = std::get_if<model::Opaque>(&input.type);
    if (opaque != nullptr || !input.shape) {
      const std::string what = opaque != nullptr ? "a " + opaque->kind : "of unknown rank";
      scope.withhold(input.name, what);
      unsupported.push_back(text("input '{}' is {}", input.name, what));
      continue;
    }
    scope.bind(input.name, scope.graph().add_input(input.name, {std::get<DType>(input.type), declared_shape(input)}));
  }
  return unsupported;
}

/// The items of a sequence become outputs "NAME[0]", "NAME[1]" and so on.
void add_items(const Scope& scope, const std::string& name, const Collection& collection) {
  for (size_t i = 0; i < collection.items.size(); ++i)
    scope.graph().add_output(text("{}[{}]", name, i), collection.items[i]);
}

/// Declared shapes are not checked: editing a model often leaves them stale.
void add_outputs(const Scope& scope, const model::Graph& source, const Results& values) {
  std::unordered_set<std::string_view> added;
  for (size_t i = 0; i < values.size(); ++i) {
    const model::Declaration& output = source.outputs[i];
    if (!added.insert(output.name).second) continue;
    if (const Collection* collection = scope.collection_of(values[i])) {
      add_items(scope, output.name, *collection);
      continue;
    }
    if (const auto* declared = std::get_if<DType>(&output.type)) {
      require(*declared == values[i]->dtype(), "output '{}' is declared as {}, but the graph computes {}", output.name,
              to_string(*declared), to_string(values[i]->dtype()));
    }
    scope.graph().add_output(output.name, values[i]);
  }
}

Graph lower_graph(const Model& model, const model::Graph& source) {
  require(!source.outputs.empty(), "the model has no outputs; name the tensors to compute");
  Graph graph;
  Refusals refusals(model);
  Scope scope(graph, model, refusals);
  const std::vector<std::string> unsupported = bind_inputs(scope, source);
  try {
    add_outputs(scope, source, scope.lower(source));
  } catch (const Blocked&) {
    refusals.raise();
    broken("a tensor is blocked, but no node was refused");
  }
  refusals.raise();
  if (!unsupported.empty())
    fail(ErrorKind::Unsupported, "{}, which eaves does not support; remove what is unused", join(unsupported, " and "));
  graph.tidy();
  count_flops(graph);
  return graph;
}

}  // namespace

Graph lower(const Model& model, const std::vector<std::string>& outputs) {
  if (const auto opset = model.opsets.find(""); opset != model.opsets.end() && opset->second > kNewestOpset) {
    fail(ErrorKind::Unsupported, "the model has opset {}, but the newest that eaves knows is {}; export it with that",
         opset->second, kNewestOpset);
  }
  return outputs.empty() ? lower_graph(model, model.graph) : lower_graph(model, model::prune(model.graph, outputs));
}

}  // namespace eaves::onnx
