#include "ops/resize.h"

#include "ops/checks.h"
#include "ops/elementwise.h"

namespace eaves::ops {
namespace {

using Filter = Resizing::Filter;

constexpr EnumAttribute<Filter, 3> kFilter{"filter", {"nearest", "linear", "cubic"}};

Expr assumption(const Node& node) {
  const Shape& input = node.inputs[0]->shape();
  const Shape& shape = sizes_attribute(node, "shape");
  Expr has_source = Expr::boolean(true);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (input[axis] != shape[axis]) has_source = has_source & (less(0, input[axis]) | equal(shape[axis], 0));
  return has_source;
}

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const Value& input = *node.inputs[0];
  const Resizing resizing = Resizing::of(node);
  expect_entries(node, "shape", resizing.shape.size(), input.shape().size());
  expect_entries(node, "coordinates", resizing.coordinates.size(), input.shape().size());
  const bool interpolates = resizing.filter != Filter::Nearest;
  require(!interpolates || input.dtype() != DType::Bool, "bool cannot be interpolated");
  for (const Expr& coordinate : resizing.coordinates) {
    expect_function(node, coordinate, std::array{DType::Int64});
    require(coordinate.dtype() == DType::Int64 || (interpolates && coordinate.dtype() == DType::Float32),
            "this filter cannot resize at coordinates of type {}", to_string(coordinate.dtype()));
  }
  require(possibly(assumption(node)), "an empty axis cannot be resized to hold elements");
  return {{input.dtype(), resizing.shape}};
}

/// An element along one axis, and its share of the result.
struct WeightedTap {
  Expr position;
  Expr weight;
};

/// Keys' cubic convolution kernel, at the four taps around a point `t` past the second.
std::vector<Expr> cubic_weights(const Expr& t, double a) {
  const auto near = [&](const Expr& d) { return (d * (a + 2) - (a + 3)) * d * d + 1.0; };
  const auto far = [&](const Expr& d) { return ((d * a - 5 * a) * d + 8 * a) * d - 4 * a; };
  return {far(t + 1.0), near(t), near(1.0 - t), far(2.0 - t)};
}

std::vector<WeightedTap> taps_around(const Resizing& resizing, const Expr& coordinate, const Expr& extent,
                                     DType working) {
  const Expr below = unary(Op::Floor, coordinate);
  const Expr t = cast(working, coordinate - below);
  const bool cubic = resizing.filter == Filter::Cubic;
  // Bounded before it becomes an integer, so that no arithmetic on positions can wrap.
  Expr position = clamp(cast(DType::Int64, below), -4, extent + 4) - (cubic ? 1 : 0);
  const Expr zero = Expr::real(working, 0);
  Expr total = zero;
  std::vector<WeightedTap> taps;
  for (Expr weight : cubic ? cubic_weights(t, resizing.cubic_coefficient) : std::vector{1.0 - t, t}) {
    if (resizing.exclude_outside) weight = select(in_bounds(position, extent), weight, zero);
    taps.push_back({clamp(position, 0, extent - 1), weight});
    total = total + weight;
    position = position + 1;
  }
  if (resizing.exclude_outside)
    for (WeightedTap& tap : taps) tap.weight = tap.weight / total;
  return taps;
}

/// Interpolates along the axes from `axis` on, those before it being settled in `source`.
Expr interpolate(const std::vector<std::vector<WeightedTap>>& taps, size_t axis, Index& source, Operands& operands) {
  if (axis == taps.size()) return operands.load(0, source);
  if (taps[axis].empty()) return interpolate(taps, axis + 1, source, operands);
  std::optional<Expr> sum;
  for (const auto& [position, weight] : taps[axis]) {
    source[axis] = position;
    const Expr term = cast(weight.dtype(), interpolate(taps, axis + 1, source, operands)) * weight;
    sum = sum ? *sum + term : term;
  }
  return *sum;
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const Value& input = *node.inputs[0];
  const Resizing resizing = Resizing::of(node);
  const DType working = input.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  Index source = index;
  std::vector<std::vector<WeightedTap>> taps(index.size());
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const Expr& extent = input.shape()[axis];
    const Expr coordinate = call(resizing.coordinates[axis], std::span(index).subspan(axis, 1));
    if (is_float(coordinate.dtype()))
      taps[axis] = taps_around(resizing, coordinate, extent, working);
    else if (coordinate != index[axis] || extent != resizing.shape[axis])
      source[axis] = clamp(coordinate, 0, extent - 1);
  }
  const Expr value = interpolate(taps, 0, source, operands);
  return cast(input.dtype(), is_float(value.dtype()) && !is_float(input.dtype()) ? unary(Op::Round, value) : value);
}

Expr flops(const Node& node) {
  const Resizing resizing = Resizing::of(node);
  Expr taps = 1;
  for (const Expr& coordinate : resizing.coordinates)
    if (is_float(coordinate.dtype())) taps = taps * (resizing.filter == Filter::Cubic ? 4 : 2);
  return taps == 1 ? Expr(0) : product(resizing.shape) * taps * 2;
}

}  // namespace

const Primitive kResize{.name = "resize",
                        .traits = Trait::KeepsAxes,
                        .infer = infer,
                        .assumption = assumption,
                        .element = element,
                        .flops = flops};

Value* resize(Graph& graph, Value* input, const Resizing& resizing) {
  Attributes attributes{kFilter.entry(resizing.filter),
                        {"shape", resizing.shape},
                        {"coordinates", resizing.coordinates},
                        {"cubic_coefficient", resizing.cubic_coefficient},
                        {"exclude_outside", int64_t{resizing.exclude_outside}}};
  return graph.add_node(kResize, {input}, std::move(attributes))->output();
}

Resizing Resizing::of(const Node& resize) {
  return {.filter = kFilter.read(resize),
          .shape = sizes_attribute(resize, "shape"),
          .coordinates = resize.attributes.get<Shape>("coordinates"),
          .cubic_coefficient = resize.attributes.get<double>("cubic_coefficient"),
          .exclude_outside = resize.attributes.get<int64_t>("exclude_outside") != 0};
}

}  // namespace eaves::ops
