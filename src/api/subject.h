#pragma once

#include "api/source.h"
#include "base/reporter.h"
#include "eaves/tools.h"
#include "model/wiring.h"

namespace eaves::api {

/// A model as inspect(), extract() and convert() see it, in any format.
class Subject {
 public:
  using Names = std::vector<std::string>;

  /// An engine stands for the model inside it, as ONNX. `options.sizes` fixes the inputs' sizes; its shapes for
  /// tensors among `others` are left to the caller.
  Subject(const Source& source, const ReadOptions& options, const Names& others = {});

  Model& model() { return model_; }
  const Model& model() const { return model_; }
  bool is_onnx() const { return model_.format == "onnx"; }
  const Reporter& reporter() const { return reporter_; }

  /// The user's names for tensors, as outline() spells them, and each once.
  Names spelt(const Names& tensors) const;
  /// The main graph, with each node's inputs and outputs listed as in ONNX.
  model::Graph outline(const Names& mentioned) const;

  /// Empty `outputs` means the model's own. Notices are for a graph that the user will get.
  Graph lowered(const Names& outputs, bool gives_notices = false) const;
  /// The whole model in standard ONNX operators.
  Model raised() const;

 private:
  Model model_;
  Reporter reporter_;
};

/// The options with which a Source reads a model.
BuildOptions reading(const ReadOptions& options);

}  // namespace eaves::api
