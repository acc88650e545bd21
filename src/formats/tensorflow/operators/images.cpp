// Resizing and cropping NHWC images.
#include <cmath>
#include <numbers>

#include "formats/tensorflow/lowering/call.h"
#include "ops/reduce.h"
#include "ops/resize.h"

namespace eaves::tensorflow {
namespace {

using Filter = ops::Resizing::Filter;

Expr as_float(const Expr& x) { return cast(DType::Float32, x); }
Expr floored(const Expr& x) { return cast(DType::Int64, unary(Op::Floor, x)); }

Expr scale_of(const Call& call, const Expr& in, const Expr& out) {
  const Expr ends = cast(DType::Int64, Expr::boolean(call.flag("align_corners")) & less(1, out));
  return as_float(in - ends) / as_float(out - ends);
}

Expr coordinate_of(const Call& call, Filter filter, const Expr& in, const Expr& out) {
  constexpr double kCubicSteps = 1024;  // TensorFlow looks its weights up in a table.
  Expr index = Expr::argument(0, DType::Int64);
  if (in == out) return index;
  const double centre = call.flag("half_pixel_centers") ? 0.5 : 0;
  const Expr position = (as_float(index) + centre) * scale_of(call, in, out);
  if (filter == Filter::Nearest) return floored(position + (call.flag("align_corners") ? 0.5 : 0));
  if (filter == Filter::Linear) return position - centre;
  return unary(Op::Round, (position - centre) * kCubicSteps) / kCubicSteps;
}

Lowering resizing(Filter filter) {
  return [filter](const Call& call) -> Results {
    Value* image = call.input(0, 4, 4);
    if (filter != Filter::Nearest) image = converted(call.graph(), image, DType::Float32);
    const Shape& in = image->shape();
    const bool is_centred = call.flag("half_pixel_centers");
    ops::Resizing how{.filter = filter,
                      .shape = joined({{in[0]}, call.sizes(1, 2), {in[3]}}),
                      .cubic_coefficient = is_centred ? -0.5 : -0.75,
                      .exclude_outside = is_centred && filter == Filter::Cubic};
    for (size_t axis = 0; axis < in.size(); ++axis)
      how.coordinates.push_back(coordinate_of(call, filter, in[axis], how.shape[axis]));
    return {ops::resize(call.graph(), image, how)};
  };
}

/// Each pixel is the mean of the area that it covers.
Results lower_resize_area(const Call& call) {
  Value* image = converted(call.graph(), call.input(0, 4, 4), DType::Float32);
  for (const int axis : {1, 2}) {
    const Expr in = image->shape()[axis];
    const Expr out = call.sizes(1, 2)[axis - 1];
    const Expr scale = scale_of(call, in, out);
    const auto share = [&](Reader& at, const Index& i, const Index& k) {
      const Expr from = as_float(i[axis]) * scale;
      const Expr cell = floored(from) + k[0];
      const Expr covered = min(as_float(cell + 1), as_float(i[axis] + 1) * scale) - max(as_float(cell), from);
      return at(image, with_axis(i, axis, clamp(cell, 0, in - 1))) * max(covered, 0) / scale;
    };
    image = ops::indexed_reduce(call.graph(), with_axis(image->shape(), axis, out), Op::Add,
                                {ceil_div(in, max(out - 1, 1)) + 1}, share);
  }
  return {image};
}

/// A filter's weight at a distance within its radius.
struct Kernel {
  double radius;
  std::function<Expr(const Expr&)> weight;
};

Kernel lanczos(double radius) {
  return {radius, [radius](const Expr& x) {
            const auto sinc = [](const Expr& t) {
              return unary(Op::Sin, t * std::numbers::pi) / (t * std::numbers::pi);
            };
            return select(less_equal(x, 1e-3), 1, sinc(x) * sinc(x / radius));
          }};
}

/// Mitchell and Netravali's family.
Kernel cubic(double b, double c) {
  return {2, [=](const Expr& x) {
            const Expr near = ((12 - 9 * b - 6 * c) * x + (12 * b + 6 * c - 18)) * x * x + (6 - 2 * b);
            const Expr far = (((-b - 6 * c) * x + (6 * b + 30 * c)) * x - (12 * b + 48 * c)) * x + (8 * b + 24 * c);
            return select(less(x, 1), near, far) / 6;
          }};
}

Kernel kernel_named(std::string_view name) {
  if (is_one_of(name, {"lanczos1", "lanczos3", "lanczos5"})) return lanczos(name.back() - '0');
  if (name == "gaussian") return {1.5, [](const Expr& x) { return unary(Op::Exp, x * x * -2); }};
  if (name == "triangle") return {1, [](const Expr& x) { return 1 - x; }};
  if (name == "box")
    return {1, [](const Expr& x) { return (as_float(less(x, 0.5)) + as_float(less_equal(x, 0.5))) / 2; }};
  require(name == "keyscubic" || name == "mitchellcubic", "it has the unknown kernel '{}'", name);
  return name == "keyscubic" ? cubic(0, 0.5) : cubic(1.0 / 3, 1.0 / 3);
}

/// tf.image.resize's antialiasing, and its further filters.
Results lower_scale_and_translate(const Call& call) {
  Graph& graph = call.graph();
  Value* image = converted(graph, call.input(0, 4, 4), DType::Float32);
  const Kernel kernel = kernel_named(call.string("kernel_type", "lanczos3"));
  const auto pair_in = [&](size_t input) {
    return call.site().elements_of(converted(graph, reshaped(graph, call.input(input), {2}), DType::Float32));
  };
  for (const int axis : {1, 2}) {
    const Expr in = image->shape()[axis];
    const Expr out = call.sizes(1, 2)[axis - 1];
    const Expr step = 1 / pair_in(2)[axis - 1];
    const Expr shift = pair_in(3)[axis - 1];
    const Expr stretch = call.flag("antialias", true) ? max(step, 1) : as_float(1);
    const Expr taps = clamp(floored(stretch * (2 * kernel.radius)) + 1, 1, max(in, 1));
    const auto centre = [&](const Expr& i) { return (as_float(i) + 0.5) * step - shift * step; };
    const auto source = [&](const Expr& i, const Expr& tap) {
      return max(floored(centre(i) - stretch * kernel.radius + 0.5), 0) + tap;
    };
    Value* weights = ops::indexed(graph, {out, taps}, [&](Reader& /*at*/, const Index& i) {
      const Expr distance = unary(Op::Abs, as_float(source(i[0], i[1])) + 0.5 - centre(i[0])) / stretch;
      const Expr counts = less(distance, kernel.radius) & less(source(i[0], i[1]), in) & less_equal(0, centre(i[0])) &
                          less_equal(centre(i[0]), as_float(in));
      return select(counts, kernel.weight(distance), 0);
    });
    const auto share = [](const Expr& weight, const Expr& total) { return select(equal(total, 0), 0, weight / total); };
    weights = ops::map(graph, share, weights, ops::reduce(graph, weights, ops::Reduction::Sum, {1}));
    image = ops::indexed_reduce(
        graph, with_axis(image->shape(), axis, out), Op::Add, {taps}, [&](Reader& at, const Index& i, const Index& k) {
          return at.padded(image, with_axis(i, axis, source(i[axis], k[0]))) * at(weights, {i[axis], k[0]});
        });
  }
  return {image};
}

Results lower_crop_and_resize(const Call& call) {
  Value* image = call.input(0, 4, 4);
  Value* boxes = call.input(1, 2, 2);
  const Shape& in = image->shape();
  const Shape out = joined({{boxes->shape()[0]}, call.sizes(3, 2), {in[3]}});
  return {ops::indexed(call.graph(), out, [&](Reader& at, const Index& i) {
    const auto position = [&](int axis) {
      const Expr first = at(boxes, {i[0], axis - 1});
      const Expr last = at(boxes, {i[0], axis + 1});
      const Expr span = as_float(in[axis] - 1);
      const Expr step = (last - first) * span / as_float(out[axis] - 1);
      return select(less(1, out[axis]), first * span + as_float(i[axis]) * step, (first + last) * 0.5 * span);
    };
    const Expr y = position(1);
    const Expr x = position(2);
    const Expr picture = cast(DType::Int64, at(call.input(2, 1, 1), {i[0]}));
    const auto pixel = [&](const Expr& row, const Expr& column) {
      return as_float(
          at(image, {picture, clamp(floored(row), 0, in[1] - 1), clamp(floored(column), 0, in[2] - 1), i[3]}));
    };
    const auto blend = [](const Expr& a, const Expr& b, const Expr& t) {
      return a + (b - a) * (t - unary(Op::Floor, t));
    };
    const auto line = [&](const Expr& row) { return blend(pixel(row, x), pixel(row, unary(Op::Ceil, x)), x); };
    const Expr value =
        call.string("method") == "nearest" ? pixel(y + 0.5, x + 0.5) : blend(line(y), line(unary(Op::Ceil, y)), y);
    const Expr inside =
        less_equal(0, min(y, x)) & less_equal(y, as_float(in[1] - 1)) & less_equal(x, as_float(in[2] - 1));
    return select(inside, value, call.real("extrapolation_value", 0));
  })};
}

}  // namespace

std::vector<Operator> image_operators() {
  return {
      {"CropAndResize", lower_crop_and_resize},
      {"ResizeArea", lower_resize_area},
      {"ResizeBicubic", resizing(Filter::Cubic)},
      {"ResizeBilinear", resizing(Filter::Linear)},
      {"ResizeNearestNeighbor", resizing(Filter::Nearest)},
      {"ScaleAndTranslate", lower_scale_and_translate},
  };
}

}  // namespace eaves::tensorflow
