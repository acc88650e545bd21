#include "formats/common/lowering.h"
#include "formats/common/refusal.h"
#include "formats/tensorflow/lowering/branch_marks.h"
#include "formats/tensorflow/lowering/call.h"
#include "formats/tensorflow/lowering/scope.h"
#include "formats/tensorflow/tensorflow.h"
#include "model/expansion.h"
#include "model/prune.h"

namespace eaves::tensorflow {
namespace {

using Nodes = std::vector<const model::Node*>;

struct Output {
  std::string name;
  std::string tensor;
  bool is_whole_node = false;  ///< Whether the node's further results are outputs too.
};

std::vector<Output> outputs_of(const model::Graph& graph, const Body& body, std::vector<std::string> names) {
  const bool are_own = names.empty();
  if (are_own)
    for (const model::Declaration& output : graph.outputs) names.push_back(output.name);
  require(!names.empty(), "the model has no outputs; name the tensors to compute with --output");
  std::vector<Output> outputs;
  for (const std::string& given : names) {
    const std::string name = given.ends_with(":0") ? given.substr(0, given.size() - 2) : given;
    if (std::ranges::count(outputs, name, &Output::name) != 0) continue;
    const auto alias = std::ranges::find_if(graph.nodes, [&](const model::Node& node) {
      return node.name.empty() && node.inputs.size() == 1 && node.outputs == std::vector{given};
    });
    if (alias != graph.nodes.end()) {
      outputs.push_back({given, alias->inputs[0]});
      continue;
    }
    if (body.find(Reference(name).node) == nullptr) {
      std::vector<std::string> tensors;
      for (const model::Node& node : graph.nodes) tensors.push_back(model::display_name(node));
      model::refuse_unknown_tensor(given, tensors);
    }
    outputs.push_back({name, name, are_own});
  }
  return outputs;
}

std::vector<const model::Function*> functions_called(const Library& library, const model::Node& node) {
  std::vector<std::string_view> names = callees_of(node);
  names.emplace_back(node.op);
  std::vector<const model::Function*> functions;
  for (const std::string_view name : names)
    if (const model::Function* function = library.find(name)) functions.push_back(function);
  return functions;
}

/// The nodes that the outputs may need, with those of the functions that they call.
Nodes reachable(Library& library, const Body& main, const std::vector<Output>& outputs) {
  Nodes found;
  FlatSet<const model::Node*> seen;
  std::vector<std::pair<const Body*, std::string_view>> pending;
  for (const Output& output : outputs) pending.emplace_back(&main, output.tensor);
  while (!pending.empty()) {
    const auto [body, tensor] = pending.back();
    pending.pop_back();
    const model::Node* node = body->find(Reference(tensor).node);
    if (node == nullptr || !seen.insert(node)) continue;
    found.push_back(node);
    for (const std::string& input : node->inputs)
      if (!input.starts_with('^') || marks_branch(*body, input)) pending.emplace_back(body, input);
    for (const model::Function* function : functions_called(library, *node))
      for (const model::Declaration& result : function->body.outputs)
        pending.emplace_back(&library.body_of(function->body), result.name);
  }
  return found;
}

void check_calls(const Library& library, const Body& main, Nodes nodes) {
  std::erase_if(nodes, [&](const model::Node* node) { return main.find(node->name) != node; });
  model::check_expansion(nodes, std::bind_front(functions_called, std::cref(library)));
}

/// Lists them all at once. It waits for lowering to meet one, since a branch that is never taken may hold any.
void refuse_unknown_operators(const Library& library, const Nodes& nodes) {
  std::vector<RefusedNode> unknown;
  for (const model::Node* node : nodes)
    if (!is_structural(*node) && find_operator(node->op) == nullptr && library.find(node->op) == nullptr)
      unknown.emplace_back(*node, "unknown operator");
  std::ranges::sort(unknown, {}, &RefusedNode::name);
  if (!unknown.empty()) throw UnsupportedNodes(std::move(unknown));
}

Value* add_input(Graph& graph, const model::Declaration& input) {
  if (const auto* opaque = std::get_if<model::Opaque>(&input.type))
    fail(ErrorKind::Unsupported, "input '{}' is a {}; export the model with numeric inputs", input.name, opaque->kind);
  if (!input.shape)
    fail(ErrorKind::Unsupported, "input '{0}' is of unknown rank; give its shape with --shape {0}=...", input.name);
  return graph.add_input(input.name, {std::get<DType>(input.type), declared_shape(input)});
}

void add_output(Scope& scope, const Body& body, Site& site, const Output& output) {
  // A batch norm's further results are for training.
  const model::Node& node = body.producer(output.tensor);
  const bool is_whole = output.is_whole_node && !node.op.starts_with("FusedBatchNorm");
  const Results results = is_whole ? scope.results(node) : Results{scope.tensor(output.tensor)};
  for (size_t port = 0; port < results.size(); ++port) {
    if (results[port] == nullptr) continue;
    const std::string name = port == 0 ? output.name : text("{}:{}", output.name, port);
    if (site.other_of(results[port]) != nullptr)
      fail(ErrorKind::Unsupported, "output '{}' is no tensor of numbers; choose others with --output", name);
    site.graph().add_output(name, results[port]);
  }
}

}  // namespace

Graph lower(const Model& model, const std::vector<std::string>& outputs) {
  Graph graph;
  Site site(graph);
  Library library(model);
  Body& body = library.body_of(model.graph);
  Scope scope(library, body, site);
  const std::vector<Output> wanted = outputs_of(model.graph, body, outputs);
  const Nodes nodes = reachable(library, body, wanted);
  if (!model.functions.empty()) check_calls(library, body, nodes);

  for (const model::Declaration& input : model.graph.inputs) {
    const auto node = std::ranges::find_if(model.graph.nodes, [&](const model::Node& candidate) {
      return candidate.op == "Placeholder" && candidate.outputs == std::vector{input.name};
    });
    const bool is_usable = outputs.empty() && input.shape && std::holds_alternative<DType>(input.type);
    if (is_usable || std::ranges::count(nodes, &*node) != 0) scope.bind(*node, {add_input(graph, input)});
  }
  try {
    for (const Output& output : wanted) add_output(scope, body, site, output);
  } catch (const Error& error) {
    if (std::string_view(error.what()).ends_with("unknown operator")) refuse_unknown_operators(library, nodes);
    throw;
  }
  graph.tidy();
  count_flops(graph);
  return graph;
}

}  // namespace eaves::tensorflow
