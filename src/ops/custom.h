// Operators that the user registers. Those with a decomposition leave no trace; the others are this primitive.
#pragma once

#include "eaves/operators.h"
#include "ir/graph.h"

namespace eaves {

struct __attribute__((visibility("hidden"))) Size::Formula {
  Expr expr;

  static Size make(const Expr& expr) { return Size(std::make_shared<const Formula>(Formula{expr})); }
  static const Expr& of(const Size& size) { return size.formula_->expr; }
};

inline Size size_of(const Expr& expr) { return Size::Formula::make(expr); }
inline const Expr& expr_of(const Size& size) { return Size::Formula::of(size); }

}  // namespace eaves

namespace eaves::ops {

/// Its attributes hold all of an operator but its host function, which is looked up by name in each run.
extern const Primitive kCustom;

/// A CudaKernel, as the attributes of a node and of its step hold it.
struct CustomKernel {
  std::string source;
  std::string name;
  Shape grid;
  Dims block;
  Shape scalars;  ///< Int64 expressions, and Float32 constants.
  int64_t shared_bytes = 0;

  static std::optional<CustomKernel> from(const Attributes& attributes);
  void add_to(Attributes& attributes) const;
};

OperandType operand_type_of(const Value& value);

std::vector<Value*> custom(Graph& graph, const CustomOperator& definition, std::vector<Value*> inputs,
                           const OperatorAttributes& attributes, std::span<const TensorType> results,
                           const std::optional<CustomKernel>& kernel);

/// Null if none is registered.
std::shared_ptr<const CustomOperator> find_custom(const std::string& name);

/// Refuses a graph for the evaluator if it needs a host function that is not registered.
void check_host_functions(const Graph& graph);

/// Refuses a graph from a file that is not trusted if it holds other CUDA source than this program's operators give.
void check_kernel_sources(const Graph& graph);

}  // namespace eaves::ops
