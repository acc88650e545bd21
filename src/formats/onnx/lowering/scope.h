#pragma once

#include <unordered_map>

#include "formats/onnx/lowering/refusals.h"

namespace eaves::onnx {

/// Thrown on reading a tensor whose producer was refused. The Refusals hold the reason.
struct Blocked : std::exception {};

/// Lowers one graph of the model, and knows which value each of its tensors became.
class Scope {
 public:
  /// The scope of the model's main graph.
  Scope(Graph& graph, const Model& model, Refusals& refusals);

  /// A scope for a subgraph of the node being lowered. Its nodes go to `graph`: this scope's own, or a region, in
  /// which every tensor from outside must be bound anew.
  Scope nested(Graph& graph);

  Graph& graph() const { return *graph_; }

  void bind(const std::string& tensor, Value* value) { tensors_[tensor] = value; }
  /// Makes it Unsupported to read a tensor. `what` completes "tensor 'x' is...".
  void withhold(const std::string& tensor, std::string what) { tensors_[tensor] = model::Opaque{std::move(what)}; }
  Value* find(const std::string& tensor) const;

  /// Lowers the nodes that the outputs need, and returns the outputs. The inputs must be bound.
  Results lower(const model::Graph& source);

 private:
  void lower_or_refuse(const model::Node& node);
  void lower_node(const model::Node& node);
  Results lower_function(const model::Function& function, const Results& inputs, model::Attributes attributes);
  void bind_outputs(const model::Node& node, const Results& results);
  model::Attributes resolve_attributes(const model::Node& node) const;

  Graph* graph_;
  const Model* model_;
  Refusals* refusals_;
  const model::Opsets* opsets_;
  const Scope* outer_ = nullptr;
  /// Inside a function, the caller's attributes. There tensors stay unnamed, and nodes count as the caller.
  const model::Attributes* arguments_ = nullptr;
  Sources origin_;  ///< Of the node being lowered.
  int depth_ = 0;
  std::unordered_map<std::string, std::variant<Blocked, model::Opaque, Value*>> tensors_;
};

}  // namespace eaves::onnx
