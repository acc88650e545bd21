// Telling TensorFlow's files apart, and finding the inputs and outputs of a frozen graph.
#include <filesystem>

#include "base/fail.h"
#include "base/flat_map.h"
#include "formats/tensorflow/reader/readers.h"

namespace eaves::tensorflow {
namespace {

enum class Kind : uint8_t { Other, GraphDef, SavedModel, MetaGraph, Uff };

/// The start of the message in a field with this tag at the front of `bytes`; empty if there is none.
std::string_view inside(std::string_view bytes, char tag) {
  if (!bytes.starts_with(tag)) return {};
  const auto last = std::find_if(bytes.begin() + 1, bytes.end(), [](char byte) { return (byte & 0x80) == 0; });
  return last != bytes.end() ? bytes.substr(last + 1 - bytes.begin()) : std::string_view();
}

/// None of these has a signature, but their first fields tell them apart.
Kind kind_of_binary(std::string_view bytes) {
  constexpr char kFirst = '\x0a';
  constexpr char kSecond = '\x12';
  if (bytes.starts_with("\x08\x01\x10\x01")) return Kind::Uff;
  // The oldest ONNX models begin alike, but go on with their producer's name.
  constexpr std::string_view kMetaGraphTags = "\x0a\x12\x1a\x22\x2a\x32\x3a";
  if (bytes.starts_with("\x08\x01") && inside(bytes.substr(2), kSecond).find_first_of(kMetaGraphTags) == 0)
    return Kind::SavedModel;
  const std::string_view first = inside(bytes, kFirst);
  // A node begins with its name, and a MetaGraphDef's header with the list of its operators.
  if (first.starts_with(kSecond)) return Kind::MetaGraph;
  return first.starts_with(kFirst) ? Kind::GraphDef : Kind::Other;
}

/// Whether a node that nothing reads is a result of the network, and not a leftover of training, saving or checking.
bool is_result(const model::Node& node, const FlatSet<std::string_view>& switches) {
  if (is_one_of(node.op, {"NoOp", "Assert", "Const", "Placeholder", "PlaceholderV2", "Switch", "Exit", "VariableV2",
                          "VarHandleOp", "VarIsInitializedOp", "MergeV2Checkpoints", "InitializeTableV2",
                          "LookupTableImportV2"}) ||
      node.op.starts_with("Assign") || node.op.starts_with("Save") || node.op.ends_with("Summary"))
    return false;
  if (const auto* type = attribute_of<int64_t>(node, "T"); type != nullptr && *type == kStringCode) return false;
  return node.op != "Identity" || node.inputs.empty() || !switches.contains(Reference(node.inputs[0]).node);
}

void declare_results(model::Graph& graph) {
  FlatSet<std::string_view> switches;
  FlatSet<std::string_view> read(graph.nodes.size());
  for (const model::Node& node : graph.nodes) {
    if (node.op == "Switch") switches.insert(node.name);
    for (const std::string& input : node.inputs) read.insert(Reference(input).node);
  }
  for (const model::Node& node : graph.nodes)
    if (!read.contains(node.name) && is_result(node, switches)) graph.outputs.push_back({.name = node.name});
}

Model read_binary(Kind kind, std::string_view bytes, const Owner& owner, const std::string& folder,
                  const Choice& choice) {
  if (kind == Kind::SavedModel) return read_saved_model(Fields(bytes), owner, folder, choice);
  if (!choice.signature.empty() || !choice.tags.empty())
    fail(ErrorKind::Usage, "only a SavedModel has signatures and tags; choose this graph's outputs with --output");
  if (kind == Kind::Uff) return read_uff(Fields(bytes), owner);
  Model model = read_graph_def(Fields(bytes), owner);
  declare_placeholders(model.graph);
  declare_results(model.graph);
  return model;
}

}  // namespace

bool looks_like_model(std::span<const std::byte> bytes) {
  const Kind kind = kind_of_binary(as_text(bytes));
  return (kind != Kind::Other && kind != Kind::MetaGraph) || !message_in_text(as_text(bytes)).empty();
}

bool looks_like_checkpoint(std::span<const std::byte> bytes, std::string_view path) {
  // A data file holds nothing but the tensors' elements.
  return Checkpoint::is_index(as_text(bytes)) || kind_of_binary(as_text(bytes)) == Kind::MetaGraph ||
         as_text(bytes).starts_with("model_checkpoint_path:") ||
         std::filesystem::path(path).extension().string().starts_with(".data-0");
}

std::string saved_model_file(const std::string& folder) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"})
    if (fs::exists(fs::path(folder) / name, ignored)) return fs::path(folder) / name;
  std::vector<std::string> models;
  bool has_checkpoint = false;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string extension = entry.path().extension();
    if (is_one_of(extension, {".pb", ".onnx", ".uff"}) || fs::exists(entry.path() / "saved_model.pb", ignored))
      models.push_back(text("'{}'", entry.path().string()));
    has_checkpoint |= extension == ".index";
  }
  std::ranges::sort(models);
  require(models.empty(), "cannot read '{}': it is a folder, and no SavedModel; name one of {}", folder,
          join(models, ", "));
  require(!has_checkpoint, "cannot read '{}': it is a folder with {}", folder, kCheckpointVerdict);
  fail(ErrorKind::BadInput, "cannot read '{}': it is a folder without saved_model.pb; name a model or an engine",
       folder);
}

std::vector<model::Signature> signatures_of(std::span<const std::byte> bytes) {
  const std::string_view content = as_text(bytes);
  if (kind_of_binary(content) == Kind::SavedModel) return read_signatures(Fields(content));
  if (message_in_text(content) != "SavedModel") return {};
  const std::string binary = to_binary(content, "SavedModel");
  return read_signatures(Fields(binary));
}

Model read(const SharedBytes& file, const std::string& folder, const Choice& choice) {
  const std::string_view bytes = as_text(file.bytes);
  const std::string_view message = message_in_text(bytes);
  // A binary graph starts with a line feed, and may go on with a blank and a node called "node".
  const bool is_text = !message.empty() && (kind_of_binary(bytes) == Kind::Other ||
                                            bytes.substr(0, 256).find('\x12') == std::string_view::npos);
  if (!is_text) return read_binary(kind_of_binary(bytes), bytes, file.owner, folder, choice);
  const auto binary = std::make_shared<const std::string>(to_binary(bytes, message));
  return read_binary(message == "GraphDef" ? Kind::GraphDef : Kind::SavedModel, *binary, binary, folder, choice);
}

}  // namespace eaves::tensorflow
