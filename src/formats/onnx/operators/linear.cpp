// Matrix products.
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

/// A vector counts as a row on the left and as a column on the right, and that axis is dropped from the result.
Value* multiply(Graph& graph, Value* a, Value* b, Value* bias, bool transpose_b) {
  require(a->rank() > 0 && b->rank() > 0, "it cannot multiply scalars, and its inputs are {} and {}",
          to_string(a->shape()), to_string(b->shape()));
  Value* rows = a->rank() == 1 ? ops::reshape(graph, a, {1, a->shape()[0]}) : a;
  Value* columns = b->rank() == 1 ? ops::reshape(graph, b, {b->shape()[0], 1}) : b;
  Value* result = ops::matmul(graph, rows, columns, bias, transpose_b);
  Dims added;
  if (a->rank() == 1) added.push_back(result->rank() - 2);
  if (b->rank() == 1) added.push_back(result->rank() - 1);
  return without_axes(graph, result, added);
}

Results lower_matmul(const Call& call) {
  require_one_type(call.inputs());
  return {multiply(call.graph(), call.input("A"), call.input("B"), nullptr, false)};
}

Value* with_last_axes_swapped(Graph& graph, Value* input) {
  if (input->rank() < 2) return input;
  Dims permutation = axis_range(0, input->rank());
  std::swap(permutation[input->rank() - 2], permutation.back());
  return ops::transpose(graph, input, permutation);
}

Expr scaled(const Expr& x, double factor) {
  return factor == 1 || is_float(x.dtype()) ? x * Expr::real(x.dtype(), factor)
                                            : cast(x.dtype(), cast(DType::Float64, x) * factor);
}

Results lower_gemm(const Call& call) {
  Graph& graph = call.graph();
  require_one_type(call.inputs());
  const double alpha = call.real("alpha");
  const double beta = call.real("beta");
  const bool transpose_b = call.flag("transB");
  Value* a = call.flag("transA") ? with_last_axes_swapped(graph, call.input("A")) : call.input("A");
  Value* b = call.input("B");
  Value* c = beta == 0 ? nullptr : call.input("C");
  require(b->rank() == 2, "its input 'B' must be a matrix, but is {}", to_string(b->type));

  const Expr columns = b->shape()[transpose_b ? 0 : 1];
  const bool is_bias = c != nullptr && (c->shape() == Shape{columns} || c->shape() == Shape{1, columns});
  if (is_bias && alpha == 1 && beta == 1) return {multiply(graph, a, b, reshaped(graph, c, {columns}), transpose_b)};

  Value* result = multiply(graph, a, b, nullptr, transpose_b);
  if (c == nullptr)
    return {alpha == 1 ? result : ops::map(graph, [&](const Expr& x) { return scaled(x, alpha); }, result)};
  require(broadcasts_to(c->shape(), result->shape()), "its input 'C' {} does not broadcast to the product's shape {}",
          to_string(c->shape()), to_string(result->shape()));
  return {ops::map(graph, [&](const Expr& x, const Expr& y) { return scaled(x, alpha) + scaled(y, beta); }, result, c)};
}

}  // namespace

std::vector<Operator> linear_operators() {
  return {
      {"Gemm", 7, "A B C?", "alpha=1 beta=1 transA=0 transB=0", lower_gemm},
      {"MatMul", 1, "A B", "", lower_matmul},
  };
}

}  // namespace eaves::onnx
