#pragma once

#include "ir/attributes.h"
#include "ir/primitive.h"

namespace eaves {

/// A node of the user's model.
struct SourceNode {
  std::string name;
  std::string op;
  Expr flops;
};

/// Shared, so that a source node keeps its identity through rewrites and regions.
using Sources = std::vector<std::shared_ptr<const SourceNode>>;

/// A tensor in a graph: an input, a constant, or a node's result.
struct Value {
  TensorType type;
  std::string name;  ///< In the user's model; empty for tensors that it does not have.
  Node* producer = nullptr;
  std::optional<Tensor> constant;
  std::vector<Node*> users;  ///< Once for each use. Being an output of the graph is not listed.

  DType dtype() const { return type.dtype; }
  const Shape& shape() const { return type.shape; }
  int rank() const { return type.rank(); }
};

struct Node {
  const Primitive* primitive = nullptr;
  std::vector<Value*> inputs;  ///< Change them through Graph::set_input.
  std::vector<Value*> outputs;
  Attributes attributes;
  /// The branches of an If, or the body of a Loop. A region reads only its own inputs: outer values are passed in.
  std::vector<Graph> regions;
  Sources sources;

  bool is(const Primitive& other) const { return primitive == &other; }
  bool has(Trait trait) const { return primitive->has(trait); }
  Value* output() const { return outputs.front(); }
};

/// Owns nodes and values, whose addresses are stable until tidy() drops them.
class Graph {
 public:
  struct Output {
    std::string name;
    Value* value;
  };

  Value* add_input(std::string name, TensorType type);
  Value* add_constant(Tensor tensor, std::string name = {});
  void add_output(std::string name, Value* value);

  /// Appends a node and infers its results. It comes from the sources last given to set_origin().
  Node* add_node(const Primitive& primitive, std::vector<Value*> inputs, Attributes attributes = {},
                 std::vector<Graph> regions = {});
  void set_origin(Sources sources) { origin_ = std::move(sources); }

  void set_input(Node& node, size_t position, Value* value);
  void set_output(size_t position, Value* value) { outputs_.at(position).value = value; }
  /// Makes all users, and the graph's outputs, read `replacement`, which must have the same type. Its own producer
  /// goes on reading `old`. A replacement without a name takes the old one's.
  void replace(Value* old, Value* replacement);

  /// Drops what no output needs, and orders the nodes depth first so that producers come before users.
  void tidy();

  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  bool is_output(const Value* value) const;
  /// A snapshot, so the graph may change during a loop over it. Rewrites disturb the order until tidy().
  std::vector<Node*> nodes() const;
  /// These take no snapshot. New nodes go to the end, and tidy() changes all places.
  size_t node_count() const { return nodes_.size(); }
  const Node& node_at(size_t place) const { return *nodes_[place]; }

  /// A deep copy that shares the constants' elements. With `symbols` replaced, all types are inferred anew.
  Graph clone(const Substitution& symbols = {}) const;

 private:
  std::vector<std::unique_ptr<Value>> values_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<Value*> inputs_;
  std::vector<Output> outputs_;
  Sources origin_;
};

/// The union of two lists, in order of first appearance.
Sources merged(Sources first, const Sources& second);

/// A node in the user's words, for messages: "node 'conv1' (Conv)".
std::string describe(const Node& node);

/// A listing, one node a line.
std::string to_string(const Graph& graph);

/// Checks order, use lists and types, in regions too. A failure is an internal error.
void verify(const Graph& graph);

}  // namespace eaves
