// The tables of operators, and what their entries are given.
#pragma once

#include "base/fail.h"
#include "formats/tensorflow/lowering/site.h"
#include "formats/tensorflow/names.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace eaves::tensorflow {

/// One node as its operator's lowering sees it. Files leave out attributes that have their default values, so whoever
/// reads one states that.
///
/// Whatever does not fit is refused as bad input. Messages speak of the node as "it": the scope adds its name.
class Call {
 public:
  Call(Site& site, const model::Node& node, const Results& operands) : site_(site), node_(node), operands_(operands) {}

  Site& site() const { return site_; }
  Graph& graph() const { return site_.graph(); }
  const model::Node& node() const { return node_; }
  bool is(std::string_view op) const { return node_.op == op; }

  size_t count() const { return operands_.size(); }
  /// An input of any kind.
  Value* operand(size_t position) const;
  const List& list(size_t position) const;
  Value* input(size_t position) const { return site_.tensor(operand(position)); }
  Value* input(size_t position, int least_rank, int most_rank = INT32_MAX) const;
  /// From `first` on, and before `end`. There is at least one.
  Results inputs(size_t first = 0, size_t end = SIZE_MAX) const;
  /// An input with one element, as a scalar of this type.
  Value* scalar(size_t position, DType dtype) const;

  /// The integers in an input. Those that depend on data are symbols, which the run binds.
  Shape sizes(size_t position) const;
  /// The same, where there must be `count`.
  Shape sizes(size_t position, size_t count) const;
  Expr size(size_t position) const { return sizes(position, 1).front(); }
  /// Integers that must be known now.
  Dims constants(size_t position) const;
  /// An input that names one of `rank` axes.
  int64_t axis(size_t position, int rank) const;

  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name, double fallback) const;
  std::string_view string(std::string_view name, std::string_view fallback = {}) const;
  /// These two are empty if it is absent.
  Dims integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  DType dtype(std::string_view name, std::optional<DType> fallback = std::nullopt) const;

 private:
  Site& site_;
  const model::Node& node_;
  const Results& operands_;
};

/// One of `rank` axes, negative ones counting from the end.
int64_t checked_axis(int64_t axis, int rank);

/// The value of an integer scalar, as a size. It may depend on data, and is then at most `bound`.
Expr count_of(Site& site, Value* scalar, const Expr& bound = kMaxSize);

/// A tensor that holds expressions of constants and sizes.
Value* vector_of(Graph& graph, DType dtype, const Shape& elements);

/// Element `position` along an axis, which is dropped.
Value* element_at(Graph& graph, Value* input, int64_t axis, const Expr& position);

using Lowering = std::function<Results(const Call&)>;

struct Operator {
  std::string_view names;  ///< Separated by spaces. Empty for the entry of all custom operators.
  Lowering lower;
  std::string_view results;  ///< Likewise, where it has several that functions tell apart by name.

  size_t position_of(std::string_view result) const;
};

// One family to a file in operators/.
std::vector<Operator> arithmetic_operators();
std::vector<Operator> cell_operators();
std::vector<Operator> colour_operators();
std::vector<Operator> constant_operators();
std::vector<Operator> diagonal_operators();
std::vector<Operator> image_operators();
std::vector<Operator> indexing_operators();
std::vector<Operator> layer_operators();
std::vector<Operator> list_operators();
std::vector<Operator> movement_operators();
std::vector<Operator> plugin_operators();
std::vector<Operator> quantization_operators();
std::vector<Operator> random_operators();
std::vector<Operator> spectrum_operators();
std::vector<Operator> suppression_operators();
std::vector<Operator> table_operators();

/// Lowers a node that reads or makes complex numbers, although `entry` is for real ones. Nothing for any other node.
std::optional<Results> lower_as_complex(const Call& call, const Operator& entry);

/// Null if eaves lacks it.
const Operator* find_operator(std::string_view name);

}  // namespace eaves::tensorflow
