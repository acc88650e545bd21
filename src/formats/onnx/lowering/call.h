#pragma once

#include "base/fail.h"
#include "formats/onnx/lowering/operator.h"
#include "model/model.h"

namespace eaves::onnx {

class Scope;

/// One node as its operator's lowering sees it. Inputs and attributes go by the names in the operator's table.
///
/// Whatever does not fit is refused as bad input. Messages speak of the node as "it": the scope adds its name.
class Call {
 public:
  /// Checks the inputs and attributes against the table. Inputs that are left out are null.
  Call(Scope& scope, const Operator& entry, const model::Node& node, std::vector<Value*> inputs,
       model::Attributes attributes);

  Graph& graph() const;
  Scope& scope() const { return *scope_; }
  const model::Node& node() const { return *node_; }
  bool wants_output(size_t position) const;

  const std::vector<Value*>& inputs() const { return inputs_; }
  /// Null if it is left out, or this version has none of that name.
  Value* input(std::string_view name) const;
  /// An input of floating-point type and at least that rank.
  Value* floats(std::string_view name, int least_rank = 0) const;
  /// The same, with exactly that rank.
  Value* floats_of_rank(std::string_view name, int rank) const;
  /// An input of integer type.
  Value* indices(std::string_view name) const;
  /// An input that must have this shape, if free sizes turn out so. Null if it is left out.
  Value* shaped(std::string_view name, const Shape& shape) const;
  /// An input with one element, as a scalar. Null if it is left out or empty.
  Value* scalar(std::string_view name) const;

  /// Whether the node has an attribute or an input of this name, or the table a default.
  bool has(std::string_view name) const;

  int64_t integer(std::string_view name) const;
  /// False in versions that lack the attribute.
  bool flag(std::string_view name) const { return has(name) && integer(name) != 0; }
  double real(std::string_view name) const;
  /// An attribute that holds the code of an element type. One that is absent or 0 means `fallback`.
  DType dtype(std::string_view name, std::optional<DType> fallback = std::nullopt) const;
  const std::string& string(std::string_view name) const;
  /// These two are empty if it is absent.
  std::vector<std::string> strings(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  const model::Graph& subgraph(std::string_view name) const;
  /// Refuses a node that has one of these inputs, or sets one of these flags.
  void refuse_any(std::initializer_list<std::string_view> names) const;
  /// A string attribute that must be one of `choices`. Versions that lack the attribute get the first.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  // Parameters that began as attributes and became inputs are read alike; those that are absent are empty. Elements
  // that depend on data are symbols, which the run binds.

  std::vector<Expr> known(std::string_view name) const;
  /// Integers, which may depend on free sizes.
  Shape sizes(std::string_view name) const;
  /// A single one.
  Expr size(std::string_view name) const;
  /// Integers that lowering cannot do without: see Scope::settle().
  Dims integers(std::string_view name) const;

  /// An attribute that names one of `rank` axes, negative ones counting from the end.
  int64_t axis(std::string_view name, int rank) const;
  /// A list of distinct axes, in the order given.
  Dims axes(std::string_view name, int rank) const;
  /// The same, with all axes as the default.
  Dims axes_or_all(std::string_view name, int rank) const;
  /// Like axes(), for an operator that can do with axes that only the run knows.
  Shape symbolic_axes(std::string_view name, int rank) const;

  /// Lowers another operator, in its newest version, as a part of this one.
  Results apply(std::string_view op, Results inputs, model::Attributes attributes = {}) const;
  /// The node's attributes other than these, to pass on.
  model::Attributes attributes_but(std::initializer_list<std::string_view> names) const;

 private:
  void check_inputs() const;
  void check_attributes() const;
  std::optional<std::string_view> default_of(std::string_view name) const;
  template <class T>
  const T& attribute(std::string_view name, std::string_view kind) const;

  Scope* scope_;
  const Operator* entry_;
  const model::Node* node_;
  std::vector<Value*> inputs_;
  model::Attributes attributes_;
};

}  // namespace eaves::onnx
