#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace eaves::formats {

/// An integer expression of sizes as an Int64, in the form in which sizes compare.
///
/// Exporters compute sizes in int32 (tf2onnx) or in floats (PyTorch). Those types are taken to be wide enough, so
/// that the detour does not hide which sizes are equal.
Expr as_size(const Expr& expr);

/// The Int64 that a floating-point expression of sizes plainly equals, if there is one.
std::optional<Expr> whole_number(const Expr& real);

using GivenScalars = std::unordered_map<const Value*, Expr>;

/// One element in terms of sizes and what is `given`. Unlike ops::known_elements(), it needs no whole operand known.
std::optional<Expr> known_element(const Value& value, const Index& index, const GivenScalars& given = {});

/// The expression of sizes that all the integers of a computed tensor equal, if that is plain.
std::optional<Expr> uniform_element(const Value& value);

/// Gives the elements of small tensors of one graph, and has the run read each tensor once at most.
class ElementReader {
 public:
  /// Those that depend on data are in terms of symbols that the run binds. Floats are read in steps of 2^-32, which is
  /// exact for the scale of a Resize.
  std::vector<Expr> elements_of(Graph& graph, Value* value);

 private:
  std::unordered_map<const Value*, std::vector<Expr>> read_;
};

/// Whether an integer is such a symbol, and so may be anything, even the -1 that a shape spells "the rest" with.
inline bool is_read_at_run_time(const Expr& integer) { return integer.op() == Op::Symbol && integer->range.min < 0; }

}  // namespace eaves::formats
