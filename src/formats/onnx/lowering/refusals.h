// Gathers all that a model has and eaves lacks, so that the user hears of it at once.
#pragma once

#include <set>

#include "formats/common/refusal.h"
#include "formats/onnx/custom.h"
#include "formats/onnx/lowering/operator.h"
#include "model/model.h"

namespace eaves::onnx {

/// What gives a node its meaning: the user's operator, an entry of the tables, one of the model's functions, or else
/// the reason for none.
using Definition =
    std::variant<std::shared_ptr<const CustomOperator>, const Operator*, const model::Function*, std::string>;

Definition definition_of(const model::Node& node, const model::Opsets& opsets, const Model& model);

class Refusals {
 public:
  explicit Refusals(const Model& model) : model_(&model) {}

  /// A node keeps its first reason.
  void add(const model::Node& node, std::string_view reason);

  /// For a node that cannot be lowered: adds the unknown operators in it, its subgraphs and its function.
  void survey(const model::Node& node, const model::Opsets& opsets);

  /// Throws one error that lists them all, unless there are none.
  void raise() const;

 private:
  const Model* model_;
  std::set<const model::Node*> refused_;
  std::set<const model::Graph*> surveyed_;
  std::vector<formats::RefusedNode> nodes_;
};

}  // namespace eaves::onnx
