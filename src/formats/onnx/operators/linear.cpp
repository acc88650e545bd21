// Matrix products and determinants.
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/repeat.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace eaves::onnx {
namespace {

Results lower_matmul(const Call& call) {
  require_one_type(call.inputs());
  return {matrix_product(call.graph(), call.input("A"), call.input("B"))};
}

Value* with_last_axes_swapped(Graph& graph, Value* input) {
  return input->rank() < 2 ? input : with_axis_moved(graph, input, input->rank() - 1, input->rank() - 2);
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
  if (is_bias && alpha == 1 && beta == 1)
    return {matrix_product(graph, a, b, reshaped(graph, c, {columns}), transpose_b)};

  Value* result = matrix_product(graph, a, b, nullptr, transpose_b);
  if (c == nullptr)
    return {alpha == 1 ? result : ops::map(graph, [&](const Expr& x) { return scaled(x, alpha); }, result)};
  require(broadcasts_to(c->shape(), result->shape()), "its input 'C' {} does not broadcast to the product's shape {}",
          to_string(c->shape()), to_string(result->shape()));
  return {ops::map(graph, [&](const Expr& x, const Expr& y) { return scaled(x, alpha) + scaled(y, beta); }, result, c)};
}

Results lower_fused_matmul(const Call& call) {
  Graph& graph = call.graph();
  require_one_type(call.inputs());
  const auto operand = [&](std::string_view name, std::string_view batch_flag, std::string_view flag) {
    Value* value = call.floats(name);
    if (call.flag(batch_flag) && value->rank() > 2) value = with_axis_moved(graph, value, 0, value->rank() - 2);
    return call.flag(flag) ? with_last_axes_swapped(graph, value) : value;
  };
  Value* result = matrix_product(graph, operand("A", "transBatchA", "transA"), operand("B", "transBatchB", "transB"));
  return {ops::map(graph, [&](const Expr& x) { return scaled(x, call.real("alpha")); }, result)};
}

/// Multiplies each row by the matrices of the groups that it picks.
Results lower_grouped_matmul(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.floats_of_rank("input", 2);
  const bool transposed = call.flag("transB");
  const Expr groups = call.floats_of_rank("weights", 3)->shape()[0];
  const Expr depth = input->shape()[1];
  const Expr width = call.input("weights")->shape()[transposed ? 1 : 2];
  Value* weights = call.shaped("weights", transposed ? Shape{groups, width, depth} : Shape{groups, depth, width});
  const Shape given = call.indices("group_indices")->shape();
  Value* picks = call.shaped("group_indices", {input->shape()[0], given.empty() ? 1 : given.back()});
  const auto term = [&](Reader& at, const Index& i, const Index& k) {
    const Expr group = cast(DType::Int64, at(picks, part(i, 0, 2)));
    return widened(at(input, {i[0], k[0]})) *
           widened(at(weights, transposed ? Index{group, i[2], k[0]} : Index{group, k[0], i[2]}));
  };
  Value* result = ops::indexed_reduce(graph, joined({picks->shape(), {width}}), Op::Add, {depth}, term);
  Value* bias =
      call.has("bias") ? widened(graph, ops::gather(graph, call.shaped("bias", {groups, width}), picks, 0)) : nullptr;
  return {converted(graph, sum(graph, result, bias), input->dtype())};
}

/// One step of Gaussian elimination on matrices [batch, n, n], with the largest pivot. It carries their determinants.
Outcome eliminate(Scope& scope, const Iteration& now) {
  Graph& graph = scope.graph();
  Value* matrices = now.carried[0];
  Value* candidates = ops::indexed(graph, part(matrices->shape(), 0, 2), [&](Reader& at, const Index& i) {
    const Expr k = at(now.number, {});
    return select(less(i[1], k), -1, unary(Op::Abs, at(matrices, {i[0], i[1], k})));
  });
  Value* pivots = ops::arg_reduce(graph, candidates, ops::Reduction::Max, 1, false);

  Value* reduced = ops::indexed(graph, matrices->shape(), [&](Reader& at, const Index& i) {
    const Expr k = at(now.number, {});
    const Expr pivot_row = at(pivots, {i[0], 0});
    const Expr row = select(equal(i[1], pivot_row), k, i[1]);  // Rows up to k are never read again.
    const Expr pivot = at(matrices, {i[0], pivot_row, k});
    const Expr factor = select(equal(pivot, 0), 0, at(matrices, {i[0], row, k}) / pivot);
    return at(matrices, {i[0], row, i[2]}) - factor * at(matrices, {i[0], pivot_row, i[2]});
  });
  Value* determinants = ops::indexed(graph, now.carried[1]->shape(), [&](Reader& at, const Index& i) {
    const Expr k = at(now.number, {});
    const Expr pivot_row = at(pivots, {i[0], 0});
    const Expr pivot = at(matrices, {i[0], pivot_row, k});
    return at(now.carried[1], i) * select(equal(pivot_row, k), pivot, -pivot);
  });
  return {{reduced, determinants}};
}

Results lower_det(const Call& call) {
  Graph& graph = call.graph();
  const Value* input = call.floats("X", 2);
  const Shape batch = part(input->shape(), 0, input->rank() - 2);
  const Expr n = input->shape().back();
  Value* matrices = widened(graph, reshaped(graph, call.shaped("X", joined({batch, {n, n}})), {product(batch), n, n}));
  Value* ones = ops::generate(graph, {product(batch)}, Expr::real(matrices->dtype(), 1));
  Value* determinants = repeat(call.scope(), n, {matrices, ones}, {}, eliminate)[1];
  return {converted(graph, reshaped(graph, determinants, batch), input->dtype())};
}

}  // namespace

std::vector<Operator> linear_operators() {
  return {
      {"Det", 11, "X", "", lower_det},
      {"Gemm", 6, "A B C", "alpha=1 beta=1 broadcast transA=0 transB=0", lower_gemm},
      {"Gemm", 7, "A B C?", "alpha=1 beta=1 transA=0 transB=0", lower_gemm},
      {"GroupedMatMul", 29, "input weights group_indices bias?", "transB", lower_grouped_matmul},
      {"MatMul", 1, "A B", "", lower_matmul},
      {"com.microsoft.FusedMatMul", 1, "A B", "alpha=1 transA transB transBatchA transBatchB", lower_fused_matmul},
  };
}

}  // namespace eaves::onnx
