// TensorFlow's formats, and UFF, which was made from them: from a file to a Model, and from a Model to primitives.
//
// The Model keeps TensorFlow's spellings. A node's inputs are "NODE", "NODE:PORT", "NODE:RESULT:PORT" in a function,
// or "^NODE" for a mere order. Only the nodes that stand for the model's inputs and outputs list an output: its name.
#pragma once

#include "base/file.h"
#include "ir/graph.h"
#include "model/model.h"

namespace eaves::tensorflow {

inline constexpr std::string_view kFormat = "tensorflow";

/// Whether the bytes begin as a GraphDef or a SavedModel, binary or text, or a UFF file. A truncated one still does.
bool looks_like_model(std::span<const std::byte> bytes);

/// The file that holds a SavedModel's graph, given its folder. Any other folder is refused, saying what it holds.
std::string saved_model_file(const std::string& folder);

/// Whether the bytes are part of a checkpoint, whose path is given if there is one.
bool looks_like_checkpoint(std::span<const std::byte> bytes, std::string_view path);
inline constexpr std::string_view kCheckpointVerdict =
    "a TensorFlow checkpoint, which is for training; restore it in TensorFlow and export a SavedModel or a frozen "
    "graph";

/// Which part of a SavedModel to read. Empty means the obvious one.
struct Choice {
  std::string signature;
  std::vector<std::string> tags;
};

/// Weights are borrowed in place. A SavedModel's variables become constants; they lie within `folder`, which is empty
/// for a model from memory. Refusals do not name the file.
Model read(const SharedBytes& file, const std::string& folder, const Choice& choice);

/// Those of all the graphs in a SavedModel. Any other file has none.
std::vector<model::Signature> signatures_of(std::span<const std::byte> bytes);

/// `outputs` names the tensors to compute, and inputs that they do not need are dropped. Empty means the model's own.
Graph lower(const Model& model, const std::vector<std::string>& outputs);

}  // namespace eaves::tensorflow
