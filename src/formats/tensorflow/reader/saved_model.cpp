// SavedModel: choosing a graph and a signature, and giving the variables their values.
#include <filesystem>
#include <set>

#include "base/fail.h"
#include "formats/tensorflow/reader/readers.h"

namespace eaves::tensorflow {
namespace {

using Tags = std::set<std::string_view>;

enum : uint8_t { kInfo = 1, kGraphDef = 2, kSignatures = 5 };  // Of a MetaGraphDef.
enum : uint8_t { kMetaGraph = 2, kTags = 4 };                  // Of a SavedModel, and of a MetaGraphDef's info.
enum : uint8_t { kInputs = 1, kOutputs = 2 };                  // Of a SignatureDef.
enum : uint8_t { kTensor = 1, kType = 2, kShape = 3 };         // Of a TensorInfo.

Fields choose_graph(const Fields& saved, const std::vector<std::string>& given) {
  const std::vector<std::string_view> graphs = saved.all(kMetaGraph);
  require(!graphs.empty(), "the SavedModel holds no graph; export it again");
  if (given.empty() && graphs.size() == 1) return Fields(graphs[0]);
  const Tags wanted = given.empty() ? Tags{"serve"} : Tags(given.begin(), given.end());
  std::vector<std::string> choices;
  for (const std::string_view graph : graphs) {
    const std::vector<std::string_view> tags = Fields(graph).message(kInfo).all(kTags);
    if (Tags(tags.begin(), tags.end()) == wanted) return Fields(graph);
    choices.push_back("--tag " + join(tags, " --tag "));
  }
  fail(ErrorKind::BadInput, "the SavedModel has no graph tagged '{}'; choose {}", join(wanted, ","),
       join(choices, ", or "));
}

/// Without TensorFlow's own, which restore and initialise.
auto signatures_in(const Fields& graph) {
  auto signatures = graph.map(kSignatures);
  std::erase_if(signatures, [](const auto& entry) { return entry.first.starts_with("__saved_model_"); });
  return signatures;
}

std::vector<model::Declaration> declared_ports(const Fields& signature, uint32_t side) {
  model::Graph ports;
  for (const auto& [name, bytes] : signature.map(side)) {
    const Fields port(bytes);
    model::Node unused;
    declare_input(ports, unused, std::string(name), port.integer(kType),
                  port.has(kShape) ? read_shape(port.message(kShape)) : std::nullopt);
  }
  return ports.inputs;
}

Fields choose_signature(const Fields& graph, std::string_view given) {
  auto signatures = signatures_in(graph);
  require(!signatures.empty(),
          "the SavedModel has no signature; write it with model.export(), or give tf.saved_model.save() `signatures`");
  if (given.empty() && signatures.size() == 1) return Fields(signatures.begin()->second);
  const std::string_view wanted = given.empty() ? "serving_default" : given;
  require(signatures.contains(wanted), "the SavedModel has no signature '{}'; choose one with --signature: {}", wanted,
          join(signatures, ", ", [](const auto& entry) { return entry.first; }));
  return Fields(signatures[wanted]);
}

void declare_signature(model::Graph& graph, const Fields& signature) {
  const Nodes nodes = nodes_by_name(graph);
  for (const auto& [name, bytes] : signature.map(kInputs)) {
    const Fields input(bytes);
    const Reference tensor(input.bytes(kTensor));
    if (!nodes.contains(tensor.node) || tensor.port != 0)
      fail(ErrorKind::Unsupported, "input '{}' is not the first result of a node; export it as a dense tensor", name);
    model::Node& node = *nodes.at(tensor.node);
    std::optional<Dims> shape = input.has(kShape) ? read_shape(input.message(kShape)) : std::nullopt;
    if (const auto* own = attribute_of<Dims>(node, "shape"); !shape && own != nullptr && !own->empty()) shape = *own;
    declare_input(graph, node, std::string(name), input.integer(kType), shape);
  }
  for (const auto& [name, bytes] : signature.map(kOutputs)) {
    graph.outputs.push_back({.name = std::string(name)});
    graph.nodes.push_back(
        {.op = "Identity", .inputs = {std::string(Fields(bytes).bytes(kTensor))}, .outputs = {std::string(name)}});
  }
}

/// The tensor that a chain of Identity nodes passes on.
Reference origin_of(const Nodes& nodes, std::string_view tensor) {
  for (size_t steps = 0; steps < nodes.size(); ++steps) {
    const auto found = nodes.find(Reference(tensor).node);
    if (found == nodes.end() || found->second->op != "Identity" || found->second->inputs.empty()) break;
    tensor = found->second->inputs[0];
  }
  return Reference(tensor);
}

/// For each node or parameter that the graph assigns a restored tensor to, that tensor's name in the checkpoint.
std::map<std::string, std::string> restored_in(model::Graph& graph) {
  const Nodes nodes = nodes_by_name(graph);
  const auto second_input = [&](const model::Node& node) -> std::pair<const model::Node*, size_t> {
    const Reference origin = origin_of(nodes, node.inputs.size() > 1 ? std::string_view(node.inputs[1]) : "");
    return {nodes.contains(origin.node) ? nodes.at(origin.node) : nullptr, origin.port};
  };
  std::map<std::string, std::string> restored;
  for (const model::Node& node : graph.nodes) {
    if (node.op != "Assign" && node.op != "AssignVariableOp") continue;
    const auto [restore, port] = second_input(node);
    if (restore == nullptr || restore->op != "RestoreV2") continue;
    const model::Node* list = second_input(*restore).first;
    const auto* names = list != nullptr ? attribute_of<std::vector<std::string>>(*list, "value") : nullptr;
    if (names != nullptr && port < names->size())
      restored.emplace(origin_of(nodes, node.inputs[0]).node, (*names)[port]);
  }
  return restored;
}

/// TF1 restores in the graph itself. TF2 passes the variables to a function that does.
std::map<std::string, std::string> restored_variables(Model& model) {
  std::map<std::string, std::string> restored = restored_in(model.graph);
  for (const model::Node& call : model.graph.nodes) {
    const auto* callee = attribute_of<std::string>(call, "f");
    if (callee == nullptr) continue;
    const auto function = std::ranges::find(model.functions, *callee, &model::Function::name);
    if (function == model.functions.end()) continue;
    const std::map<std::string, std::string> inside = restored_in(function->body);
    for (size_t i = 0; i < std::min(call.inputs.size(), function->body.inputs.size()); ++i)
      if (const auto found = inside.find(function->body.inputs[i].name); found != inside.end())
        restored.emplace(Reference(call.inputs[i]).node, found->second);
  }
  return restored;
}

/// A variable keeps its node, and gains the attribute "value".
void restore_variables(Model& model, const std::string& folder) {
  const std::map<std::string, std::string> restored = restored_variables(model);
  if (restored.empty()) return;
  const std::string prefix = folder + "/variables/variables";
  std::error_code ignored;
  require(!folder.empty(), "the SavedModel's variables are not in these bytes; give the path of its folder");
  require(std::filesystem::exists(prefix + ".index", ignored),
          "the SavedModel is without its variables; copy its whole folder, with 'variables/variables.index'");
  Checkpoint checkpoint(prefix);
  for (model::Node& node : model.graph.nodes)
    if (const auto found = restored.find(node.name); found != restored.end())
      node.attributes["value"] = checkpoint.tensor(found->second);
}

}  // namespace

Model read_saved_model(const Fields& saved, const Owner& owner, const std::string& folder, const Choice& choice) {
  constexpr uint32_t kVersion = 5;
  const Fields graph = choose_graph(saved, choice.tags);
  const Fields signature = choose_signature(graph, choice.signature);
  Model model = read_graph_def(graph.message(kGraphDef), owner);
  model.producer = text("TensorFlow {}", graph.message(kInfo).bytes(kVersion));
  restore_variables(model, folder);
  declare_signature(model.graph, signature);
  return model;
}

std::vector<model::Signature> read_signatures(const Fields& saved) {
  std::vector<model::Signature> found;
  for (const std::string_view graph : saved.all(kMetaGraph)) {
    const std::vector<std::string_view> tags = Fields(graph).message(kInfo).all(kTags);
    for (const auto& [name, bytes] : signatures_in(Fields(graph)))
      found.push_back({std::string(name),
                       {tags.begin(), tags.end()},
                       declared_ports(Fields(bytes), kInputs),
                       declared_ports(Fields(bytes), kOutputs)});
  }
  return found;
}

}  // namespace eaves::tensorflow
