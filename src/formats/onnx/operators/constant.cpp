// Operators that make a tensor from attributes and sizes, or pass one on.
#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "formats/common/size_arithmetic.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/compose.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

Value* constant_of(const Call& call) {
  Graph& graph = call.graph();
  if (call.has("value_int")) return scalar_of(graph, call.integer("value_int"));
  if (call.has("value_float")) return scalar_of(graph, Expr::real(DType::Float32, call.real("value_float")));
  if (call.has("value_ints")) {
    const Dims values = call.integers("value_ints");
    return graph.add_constant(tensor_of_integers(DType::Int64, {std::ssize(values)}, values));
  }
  if (call.has("value_floats")) {
    const std::vector<double> values = call.reals("value_floats");
    return graph.add_constant(tensor_of_reals(DType::Float32, {std::ssize(values)}, values));
  }
  if (call.has("value_string") || call.has("value_strings")) fail(ErrorKind::Unsupported, "it holds strings");
  return graph.add_constant(call.tensor(call.has("sparse_value") ? "sparse_value" : "value"));
}

Results lower_constant(const Call& call) { return {constant_of(call)}; }

Results lower_constant_of_shape(const Call& call) {
  Expr fill = Expr::real(DType::Float32, 0);
  if (call.has("value")) {
    const Tensor& value = call.tensor("value");
    require(value.element_count() == 1, "its 'value' must have one element, but has shape {}",
            to_string(value.shape()));
    fill = Expr::element_of(value, 0);
  }
  return {ops::generate(call.graph(), call.sizes("input"), fill)};
}

Expr range_length(const Expr& start, const Expr& limit, const Expr& delta) {
  if (!is_float(delta.dtype())) return max(-floor_div(start - limit, delta), 0);
  const std::optional<Expr> span = limit->reads_data ? std::nullopt : whole_number(limit - start);
  if (const std::optional<Expr> step = whole_number(delta); span && step) return range_length(0, *span, *step);
  const Expr steps = cast(DType::Float64, limit - start) / cast(DType::Float64, delta);
  return max(cast(DType::Int64, unary(Op::Ceil, steps)), 0);
}

Expr range_element(const Expr& start, const Expr& delta, const Expr& position, DType dtype) {
  return cast(dtype, start + cast(delta.dtype(), position) * delta);
}

Expr as_bound(const Expr& x) { return is_float(x.dtype()) ? widened(x) : as_size(x); }

Results lower_range(const Call& call) {
  Graph& graph = call.graph();
  require_one_type(call.inputs());
  const DType dtype = call.input("start")->dtype();
  Results scalars;
  std::vector<Expr> known;
  for (const std::string_view name : {"start", "limit", "delta"}) {
    scalars.push_back(call.scalar(name));
    require(scalars.back() != nullptr, "its input '{}' must have one element", name);
    if (const auto elements = ops::known_elements(*scalars.back())) known.push_back(as_bound(elements->front()));
  }
  if (known.size() == scalars.size()) {
    require(!always(equal(known[2], 0)), "its 'delta' must not be 0");
    return {ops::generate(graph, {range_length(known[0], known[1], known[2])},
                          range_element(known[0], known[2], Expr::argument(0, DType::Int64), dtype))};
  }
  const auto length = [](const Expr& start, const Expr& limit, const Expr& delta) {
    return required(!equal(delta, 0), range_length(as_bound(start), as_bound(limit), as_bound(delta)));
  };
  const Expr count = ops::read_count(graph, ops::map(graph, length, scalars[0], scalars[1], scalars[2]));
  if (known.size() == 2 && !ops::known_elements(*scalars[1]))
    return {ops::generate(graph, {count}, range_element(known[0], known[1], Expr::argument(0, DType::Int64), dtype))};
  return {ops::indexed(graph, {count}, [&](Reader& at, const Index& i) {
    return range_element(widened(at(scalars[0], {})), widened(at(scalars[2], {})), i[0], dtype);
  })};
}

Results lower_eye_like(const Call& call) {
  const Value* input = call.input("input");
  require(input->rank() == 2, "its input must be a matrix, but is {}", to_string(input->type));
  const Expr on_diagonal = equal(Expr::argument(1, DType::Int64) - Expr::argument(0, DType::Int64), call.integer("k"));
  return {ops::generate(call.graph(), input->shape(), cast(call.dtype("dtype", input->dtype()), on_diagonal))};
}

Results lower_shape(const Call& call) {
  const Shape& shape = call.input("data")->shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = call.has(name) ? call.integer(name) : fallback;
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  return {ops::sizes(call.graph(), DType::Int64, {end - start}, {shape.begin() + start, shape.begin() + end})};
}

Results lower_size(const Call& call) { return {scalar_of(call.graph(), product(call.input("data")->shape()))}; }

Results lower_identity(const Call& call) { return call.inputs(); }

}  // namespace

std::vector<Operator> constant_operators() {
  return {
      {"Constant", 1, "", "value sparse_value value_float value_floats value_int value_ints value_string value_strings",
       lower_constant},
      {"ConstantOfShape", 9, "input", "value", lower_constant_of_shape},
      {"EyeLike", 9, "input", "dtype k=0", lower_eye_like},
      {"Identity", 1, "input[]", "", lower_identity},
      {"Range", 11, "start limit delta", "stash_type", lower_range},
      {"Shape", 1, "data", "", lower_shape},
      {"Shape", 15, "data", "start end", lower_shape},
      {"Size", 1, "data", "", lower_size},
  };
}

}  // namespace eaves::onnx
