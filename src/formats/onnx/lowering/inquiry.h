// How lowering learns what only a request can tell.
#pragma once

#include "formats/onnx/request.h"

namespace eaves::onnx {

/// Ends a lowering that needs the elements of a tensor of the main graph.
struct Question : std::exception {
  Question(Value* integers, std::string topic) : integers(integers), topic(std::move(topic)) {}

  Value* integers;
  std::string topic;  ///< Such as "the rank of 'y'".
};

/// Tells an If, a Loop or a Scan that its subgraph cannot be a region, and must be lowered in place.
struct NeedsInlining : std::exception {
  explicit NeedsInlining(std::string topic) : topic(std::move(topic)) {}

  std::string topic;
};

/// The answers that one lowering of a model takes from a request. Since lowering is deterministic, it meets the same
/// questions in the same order when it starts again with one more answer.
class Inquiry {
 public:
  /// Without a request, every question ends the lowering.
  Inquiry(const Graph& main_graph, const Request* request) : main_graph_(&main_graph), request_(request) {}

  /// The elements of a tensor of `graph` that holds integers or Bools.
  Dims settle(Graph& graph, Value* integers, const std::string& topic);
  /// The values of Int64 expressions of sizes.
  Dims settle(Graph& graph, const Shape& sizes, const std::string& topic);

  const std::vector<Expr>& premises() const { return premises_; }

 private:
  bool knows(const Expr& size) const;
  Dims ask(Graph& graph, Value* integers, const std::string& topic);

  const Graph* main_graph_;
  const Request* request_;
  size_t answers_taken_ = 0;
  std::vector<Expr> premises_;
};

}  // namespace eaves::onnx
