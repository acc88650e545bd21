#include <algorithm>
#include <unordered_set>

#include "base/fail.h"
#include "formats/common/lowering.h"
#include "formats/onnx/lowering/scope.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/request.h"
#include "model/expansion.h"
#include "model/prune.h"

namespace eaves::onnx {
namespace {

bool is_sequence(const model::Declaration& tensor) { return tensor.item_type.has_value(); }

/// What keeps eaves from taking an input, if anything.
const model::Opaque* obstacle_in(const model::Declaration& input) {
  require(!std::holds_alternative<std::monostate>(input.type), "input '{}' has no type; declare one", input.name);
  return is_sequence(input) ? nullptr : std::get_if<model::Opaque>(&input.type);
}

void bind_declared(Scope& scope, const model::Declaration& input) {
  if (is_sequence(input)) throw Question(nullptr, text("the length of input '{}'", input.name));
  if (input.is_optional) throw Question(nullptr, text("the presence of input '{}'", input.name));
  if (!input.shape) throw Question(nullptr, text("the rank of input '{}'", input.name));
  scope.bind(input.name, scope.graph().add_input(input.name, {std::get<DType>(input.type), declared_shape(input)}));
}

/// The graph has the request's tensors as its inputs.
Value* requested(Scope& scope, const model::Declaration& input, const Request& request) {
  const auto tensor_named = [&](const std::string& name) {
    const auto found = std::ranges::find(scope.graph().inputs(), name, &Value::name);
    return found != scope.graph().inputs().end() ? *found : nullptr;
  };
  if (!is_sequence(input))
    return tensor_named(input.name) != nullptr ? tensor_named(input.name) : scope.collect({.is_absent = true});
  Collection sequence;
  while (Value* item = tensor_named(item_name(input.name, sequence.items.size()))) sequence.items.push_back(item);
  sequence.is_absent =
      input.is_optional && sequence.items.empty() && std::ranges::count(request.empty_sequences, input.name) == 0;
  return scope.collect(std::move(sequence));
}

void bind_inputs(Scope& scope, const model::Graph& source, const Request* request) {
  if (request != nullptr)
    for (const auto& [name, type] : request->inputs) scope.graph().add_input(name, type);
  for (const model::Declaration& input : source.inputs) {
    if (const model::Opaque* obstacle = obstacle_in(input))
      scope.withhold(input.name, "a " + obstacle->kind);
    else if (request != nullptr)
      scope.bind(input.name, requested(scope, input, *request));
    else
      bind_declared(scope, input);
  }
}

void refuse_opaque_inputs(const model::Graph& source) {
  std::vector<std::string> unsupported;
  for (const model::Declaration& input : source.inputs)
    if (const model::Opaque* obstacle = obstacle_in(input))
      unsupported.push_back(text("input '{}' is a {}", input.name, obstacle->kind));
  if (!unsupported.empty())
    fail(ErrorKind::Unsupported, "{}, which eaves does not support; remove what is unused", join(unsupported, " and "));
}

/// Declared shapes are not checked: editing a model often leaves them stale.
void add_outputs(Scope& scope, const model::Graph& source, const Results& values) {
  // No output is added while a question may still arise.
  std::vector<Graph::Output> outputs;
  std::unordered_set<std::string_view> added;
  for (size_t i = 0; i < values.size(); ++i) {
    const model::Declaration& output = source.outputs[i];
    if (!added.insert(output.name).second) continue;
    if (const Collection* collection = scope.collection_of(values[i])) {
      const Results items = scope.items_of(*collection);
      for (size_t item = 0; item < items.size(); ++item) outputs.push_back({item_name(output.name, item), items[item]});
      continue;
    }
    if (const auto* declared = std::get_if<DType>(&output.type)) {
      require(*declared == values[i]->dtype(), "output '{}' is declared as {}, but the graph computes {}", output.name,
              to_string(*declared), to_string(values[i]->dtype()));
    }
    outputs.push_back({output.name, values[i]});
  }
  for (const auto& [name, value] : outputs) scope.graph().add_output(name, value);
}

void check_calls(const Model& model, const model::Graph& source) {
  if (model.functions.empty()) return;
  using Name = std::array<std::string_view, 3>;
  std::map<Name, const model::Function*> functions;
  for (const model::Function& function : model.functions)
    functions.emplace(Name{function.domain, function.name, function.overload}, &function);
  model::check_expansion(model::needed_nodes(source), [&](const model::Node& node) {
    const auto found = functions.find({node.domain, node.op, node.overload});
    return found != functions.end() ? std::vector{found->second} : std::vector<const model::Function*>();
  });
}

Lowered lower_graph(const Model& model, const model::Graph& source, const Request* request) {
  if (const auto opset = model.opsets.find(""); opset != model.opsets.end() && opset->second > kNewestOpset) {
    fail(ErrorKind::Unsupported, "the model has opset {}, but the newest that eaves knows is {}; export it with that",
         opset->second, kNewestOpset);
  }
  require(!source.outputs.empty(), "the model has no outputs; name the tensors to compute");
  check_calls(model, source);
  Lowered lowered;
  Graph& graph = lowered.graph;
  Refusals refusals(model);
  Inquiry inquiry(graph, request);
  Scope scope(graph, model, refusals, inquiry);
  std::optional<Question> question;
  try {
    bind_inputs(scope, source, request);
    add_outputs(scope, source, scope.lower(source));
  } catch (const Blocked&) {
    refusals.raise();
    broken("a tensor is blocked, but no node was refused");
  } catch (const Question& asked) {
    question = asked;
    for (const model::Node* node : model::needed_nodes(source)) refusals.survey(*node, model.opsets);
  }
  refusals.raise();
  refuse_opaque_inputs(source);
  if (question && request == nullptr) throw NeedsRequest(text("{} depends on the request", question->topic));
  if (question) graph.add_output("answer", question->integers);
  graph.tidy();
  count_flops(graph);
  lowered.is_question = question.has_value();
  lowered.premises = inquiry.premises();
  return lowered;
}

}  // namespace

Graph lower(const Model& model, const std::vector<std::string>& outputs) {
  if (outputs.empty()) return lower_graph(model, model.graph, nullptr).graph;
  return lower_graph(model, model::prune(model.graph, outputs), nullptr).graph;
}

Lowered lower_for(const Model& model, const Request& request) { return lower_graph(model, model.graph, &request); }

std::string item_name(std::string_view sequence, size_t position) { return text("{}[{}]", sequence, position); }

}  // namespace eaves::onnx
