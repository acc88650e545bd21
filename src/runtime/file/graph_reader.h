#pragma once

#include "graph_generated.h"
#include "ir/graph.h"
#include "runtime/file/flat.h"

namespace eaves::engine_file {

/// Where in the file a graph is. Passes give those of plans attributes that the lasting part lacks.
enum class Part { Lasting, Plans };

/// Reads what a GraphWriter of any release wrote. Expressions are simplified and types inferred anew, so that they
/// take this release's canonical forms. Tensors borrow their elements from the file.
class GraphReader {
 public:
  GraphReader(const schema::Tables& tables, const ContainerReader& container, Part part);

  const Expr& expression(uint32_t place) const { return referenced(expressions_, place); }
  Shape read(const flatbuffers::Vector<uint32_t>* shape) const;
  Tensor read(const schema::Tensor* tensor) const;
  Attributes read(const List<schema::Attribute>* attributes) const;
  Graph read(const schema::Graph* stored) const;

 private:
  Expr read(const schema::Expression& stored) const;
  Attribute read(const schema::Attribute& stored) const;
  std::vector<Value*> add_node(Graph& graph, const schema::Node& stored, std::vector<Value*> inputs) const;

  const ContainerReader& container_;
  Part part_;
  std::vector<Expr> expressions_;
  Sources sources_;
};

DType read_dtype(const flatbuffers::String* name);

}  // namespace eaves::engine_file
