// The parts of the reader. Tensors borrow their elements from the file, and hold `owner` to keep them.
#pragma once

#include <unordered_map>
#include "formats/tensorflow/names.h"
#include "formats/tensorflow/reader/fields.h"
#include "formats/tensorflow/tensorflow.h"

namespace eaves::tensorflow {

using Owner = std::shared_ptr<const void>;

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A TensorShapeProto, with -1 for free sizes. Nothing if the rank is unknown.
std::optional<Dims> read_shape(const Fields& shape);

/// A tensor of these bytes or, if they do not fit, an Opaque that says so.
model::Attribute tensor_in_place(DType dtype, const Dims& shape, std::string_view bytes, const Owner& owner);

/// The nodes and functions of a GraphDef, without inputs and outputs.
Model read_graph_def(const Fields& graph, const Owner& owner);

using Nodes = std::unordered_map<std::string_view, model::Node*>;
Nodes nodes_by_name(model::Graph& graph);

/// Gives the attributes "keys" and "values" to each HashTableV2 that the graph fills from constants.
void fill_tables(Model& model);

/// Makes a node stand for the input `name`.
void declare_input(model::Graph& graph, model::Node& node, const std::string& name, int64_t type,
                   const std::optional<Dims>& shape);
/// Makes every Placeholder an input.
void declare_placeholders(model::Graph& graph);

Model read_saved_model(const Fields& saved, const Owner& owner, const std::string& folder, const Choice& choice);
std::vector<model::Signature> read_signatures(const Fields& saved);

/// The tensors of a checkpoint, which is the files PREFIX.index and PREFIX.data-*.
class Checkpoint {
 public:
  explicit Checkpoint(std::string prefix);

  static bool is_index(std::string_view bytes);

  /// A Tensor, or an Opaque that says what is there instead.
  model::Attribute tensor(const std::string& name);

 private:
  std::string prefix_;
  std::map<std::string, std::string> entries_;
  std::map<int64_t, SharedBytes> shards_;
};

/// The message that a text begins as, "GraphDef" or "SavedModel"; empty for anything else.
std::string_view message_in_text(std::string_view text);
/// The binary form of a message in protobuf's text format, less the fields that eaves does not read.
std::string to_binary(std::string_view text, std::string_view message);

/// A UFF file, as the TensorFlow graph that it stands for.
Model read_uff(const Fields& file, const Owner& owner);

}  // namespace eaves::tensorflow
