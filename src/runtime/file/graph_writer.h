#pragma once

#include <unordered_map>

#include "graph_generated.h"
#include "ir/graph.h"
#include "runtime/file/flat.h"

namespace eaves::engine_file {

/// Writes graphs and their parts into one FlatBuffer, and their tensors' elements into the container.
class GraphWriter {
 public:
  GraphWriter(FlatWriter& flat, ContainerWriter& container) : flat_(flat), container_(container) {}

  /// Its place in the table of expressions.
  uint32_t write(const Expr& expr);
  Offset<flatbuffers::Vector<uint32_t>> write(const Shape& shape);
  Offset<schema::Tensor> write(const Tensor& tensor);
  Offset<List<schema::Attribute>> write(const Attributes& attributes);
  Offset<schema::Graph> write(const Graph& graph);

  /// Comes last.
  Offset<schema::Tables> write_tables();

 private:
  using ValueNumbers = std::unordered_map<const Value*, uint32_t>;

  Offset<schema::Attribute> write(std::string_view name, const Attribute& attribute);
  Offset<schema::Value> write(const Value& value);
  Offset<schema::Node> write(const Node& node, const ValueNumbers& numbers);
  uint32_t write(const SourceNode& source);

  FlatWriter& flat_;
  ContainerWriter& container_;
  std::vector<Offset<schema::Expression>> expressions_;
  std::unordered_map<Expr, uint32_t, ExprHash> expression_places_;
  std::vector<Offset<schema::SourceNode>> sources_;
  std::unordered_map<const SourceNode*, uint32_t> source_places_;
};

}  // namespace eaves::engine_file
