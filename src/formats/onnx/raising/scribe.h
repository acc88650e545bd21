#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/graph.h"
#include "model/model.h"

namespace eaves::onnx {

/// A tensor of the model that is being written.
using Name = std::string;
using Names = std::vector<Name>;

/// Writes one ONNX graph. A node that is asked for twice is written once, and what no output needs is dropped in the
/// end, so callers may ask for whatever they might use.
class Scribe {
 public:
  /// Writes a whole model.
  static Model raise(const Graph& graph);

  Name add(std::string_view op, Names inputs, model::Attributes attributes = {});
  Names add_with_outputs(size_t count, std::string_view op, Names inputs, model::Attributes attributes = {});
  /// For an operator or a type that opset 18 lacks.
  void needs_opset(int64_t version);

  Name constant(const Tensor& tensor, const std::string& name = {});
  Name integers(const Dims& values);
  /// The value of an expression of sizes.
  Name scalar(const Expr& value);
  Name vector(std::span<const Expr> values, DType dtype = DType::Int64);

  Name converted(const Name& tensor, DType from, DType to);
  Name reshaped(const Name& tensor, const Shape& shape);
  Name expanded(const Name& tensor, const Shape& shape);

  /// Of a constant, or a value that has been written.
  Name name_of(const Value& value);
  /// Of a size, or an index variable that bind() has given one.
  Name name_of(const std::string& symbol) const;
  void bind(const std::string& symbol, Name tensor) { symbols_[symbol] = std::move(tensor); }

  /// Writes the nodes of a graph or a region in place, and returns its outputs.
  Names write(const Graph& graph, const Names& inputs);

  /// A branch or a loop's body, whose nodes `fill` writes. It may read any tensor of this graph.
  model::Subgraph subgraph(std::span<const TensorType> inputs, std::span<const TensorType> outputs,
                           const std::function<Names(Scribe& inside, const Names& inputs)>& fill);

 private:
  /// What all the graphs of a model share.
  struct Shared {
    int64_t opset = 18;
    std::vector<model::Initializer> weights;
    std::unordered_set<std::string> tensors;
    std::unordered_set<std::string> nodes;
    std::unordered_map<std::string, int64_t> numbers;  ///< The last one given to each stem.
  };

  Scribe(Shared& shared, const Scribe* outer) : shared_(shared), outer_(outer) {}

  /// `wanted` if that is free, and otherwise a numbered name like it or like the node being written.
  Name claim(const std::string& wanted = {});
  void write(const Node& node);
  Names write_primitive(const Node& node, const Names& inputs);
  void christen(const Value& value, Name& tensor, size_t first_node);
  Name add_copy(const Name& tensor, Name name);

  Shared& shared_;
  const Scribe* outer_;
  model::Graph graph_;
  std::string stem_ = "size";
  std::unordered_map<std::string, size_t> written_;  ///< Each node's position, by all that decides its results.
  std::unordered_map<std::string, Name> literals_;   ///< By type, shape and content.
  std::unordered_map<const Value*, Name> values_;
  std::unordered_map<const Value*, Name> output_names_;
  std::unordered_map<std::string, Name> symbols_;
};

}  // namespace eaves::onnx
