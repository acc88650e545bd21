// Operators that make a tensor from attributes and sizes, or pass one on.
#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/size_arithmetic.h"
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
    std::vector<double> values;
    for (const Expr& value : call.known("value_floats")) values.push_back(cast(DType::Float64, value)->real);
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

Expr known_scalar(const Call& call, std::string_view name) {
  const std::vector<Expr> elements = call.known(name);
  require(elements.size() == 1, "its input '{}' must have one element, not {}", name, elements.size());
  return is_float(elements[0].dtype()) ? widened(elements[0]) : as_size(elements[0]);
}

Expr range_length(const Expr& start, const Expr& limit, const Expr& delta) {
  if (!is_float(delta.dtype())) return max(-floor_div(start - limit, delta), 0);
  const std::optional<Expr> span = whole_number(limit - start);
  if (const std::optional<Expr> step = whole_number(delta); span && step) return range_length(0, *span, *step);
  const Expr steps = cast(DType::Float64, limit - start) / cast(DType::Float64, delta);
  return max(cast(DType::Int64, unary(Op::Ceil, steps)), 0);
}

Results lower_range(const Call& call) {
  require_one_type(call.inputs());
  const Expr start = known_scalar(call, "start");
  const Expr delta = known_scalar(call, "delta");
  require(!always(equal(delta, 0)), "its 'delta' must not be 0");
  const Expr length = range_length(start, known_scalar(call, "limit"), delta);
  const Expr element = start + cast(delta.dtype(), Expr::argument(0, DType::Int64)) * delta;
  return {ops::generate(call.graph(), {length}, cast(call.input("start")->dtype(), element))};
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

Results keep_all(const Call& call, DType mask_type) {
  Value* data = call.input("data");
  if (!call.wants_output(1)) return {data};
  return {data, ops::generate(call.graph(), data->shape(), Expr::integer(mask_type, 1))};
}

Results lower_dropout_with_numeric_mask(const Call& call) { return keep_all(call, call.input("data")->dtype()); }

Results lower_dropout(const Call& call) {
  const auto is_zero = [&](std::string_view name) { return always(equal(known_scalar(call, name), 0)); };
  if (call.has("training_mode") && !is_zero("training_mode") && !(call.has("ratio") && is_zero("ratio")))
    fail(ErrorKind::Unsupported, "it is in training mode; export the model for inference");
  return keep_all(call, DType::Bool);
}

}  // namespace

std::vector<Operator> constant_operators() {
  return {
      {"Constant", 1, "", "value sparse_value value_float value_floats value_int value_ints value_string value_strings",
       lower_constant},
      {"ConstantOfShape", 9, "input", "value", lower_constant_of_shape},
      {"Dropout", 7, "data", "ratio", lower_dropout_with_numeric_mask},
      {"Dropout", 10, "data", "ratio", lower_dropout},
      {"Dropout", 12, "data ratio? training_mode?", "seed", lower_dropout},
      {"Identity", 1, "input", "", lower_identity},
      {"Range", 11, "start limit delta", "stash_type", lower_range},
      {"Shape", 1, "data", "", lower_shape},
      {"Shape", 15, "data", "start end", lower_shape},
      {"Size", 1, "data", "", lower_size},
  };
}

}  // namespace eaves::onnx
