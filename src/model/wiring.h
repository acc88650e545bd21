#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "model/model.h"

namespace eaves::model {

/// What depends on what in a graph, which must outlive this. It may have cycles, as TensorFlow 1's loops are.
class Wiring {
 public:
  using Names = std::vector<std::string>;

  explicit Wiring(const Graph& graph);

  /// Refuses a name that the graph does not define, and offers the nearest.
  void check(const std::string& tensor) const;
  /// Null for an input or an initializer.
  const Node* producer(const std::string& tensor) const;

  /// The nodes that compute `to` when `from` is given, in the file's order.
  std::vector<const Node*> between(const Names& from, const Names& to) const;

  /// What else those nodes need that comes from the model's inputs: the tensors nearest to them that `may_cross`.
  /// None if `from` separates the graph.
  Names crossings(const Names& from, const Names& to,
                  const std::function<bool(const std::string& tensor)>& may_cross) const;

 private:
  using Set = std::unordered_set<std::string>;

  /// `tensors`, and all that these nodes compute from them.
  Set downstream(const Names& tensors, const std::vector<const Node*>& nodes) const;

  const Graph& graph_;
  std::unordered_map<std::string, const Node*> producers_;
  std::unordered_map<const Node*, Names> reads_;
};

/// The names of these.
std::vector<std::string> names_of(const std::vector<Declaration>& declarations);

/// What the graph says about a tensor, in any of its lists.
Declaration declaration_of(const Graph& graph, const std::string& name);

/// The part of a graph that computes `outputs` from `inputs` and `constants`, which stand in for the tensors of their
/// names.
Graph cut(Graph graph, std::vector<Declaration> inputs, std::vector<Initializer> constants,
          std::vector<Declaration> outputs);

}  // namespace eaves::model
