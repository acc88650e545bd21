// Resizing and cropping NHWC images, and non-maximum suppression.
#include <cmath>

#include "formats/common/detection.h"
#include "formats/tensorflow/lowering/call.h"
#include "ops/resize.h"
#include "ops/selection.h"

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

/// Later versions turn attributes into inputs, and add results.
Results lower_suppression(const Call& call) {
  Graph& graph = call.graph();
  const bool gives_scores = call.is("NonMaxSuppressionV5");
  if (const Value* sigma = gives_scores ? call.input(5, 0, 0) : nullptr;
      sigma != nullptr && (!sigma->constant || Expr::element_of(*sigma->constant, 0)->real != 0))
    fail(ErrorKind::Unsupported, "soft suppression is not supported; export the model with soft_nms_sigma 0");
  const auto threshold = [&](size_t position, double fallback) {
    return position < call.count() ? call.scalar(position, DType::Float32)
                                   : scalar_of(graph, Expr::real(DType::Float32, fallback));
  };
  const auto batch_of = [&](Value* input, Shape shape) {
    return reshaped(graph, converted(graph, input, DType::Float32), std::move(shape));
  };
  Value* boxes = call.input(0, 2, 2);
  Value* scores = call.input(1, 1, 1);
  Value* kept = ops::suppress_overlaps(graph, batch_of(boxes, joined({{1}, boxes->shape()})),
                                       batch_of(scores, {1, 1, scores->shape()[0]}),
                                       call.site().settled(call.scalar(2, DType::Int64)),
                                       threshold(3, call.real("iou_threshold", 0.5)), threshold(4, -HUGE_VAL));
  const Expr room = kept->shape()[2];
  kept = reshaped(graph, kept, {room});
  Value* count = count_kept(graph, kept);

  Results results;
  if (call.flag("pad_to_max_output_size")) {
    const Shape shape{count_of(call.site(), call.input(2))};
    results.push_back(ops::indexed(
        graph, shape, [&](Reader& at, const Index& i) { return cast(DType::Int32, max(at.padded(kept, i), 0)); }));
    if (gives_scores)
      results.push_back(ops::indexed(graph, shape, [&](Reader& at, const Index& i) {
        return at(scores, {at.padded(kept, i)}, less(i[0], at(count, {})));
      }));
  } else {
    results.push_back(converted(graph, section(graph, kept, 0, 0, count_of(call.site(), count, room)), DType::Int32));
    if (gives_scores) results.push_back(ops::gather(graph, scores, results[0], 0));
  }
  if (gives_scores || call.is("NonMaxSuppressionV4")) results.push_back(converted(graph, count, DType::Int32));
  return results;
}

}  // namespace

std::vector<Operator> image_operators() {
  return {
      {"CropAndResize", lower_crop_and_resize},
      {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4", lower_suppression,
       "selected_indices valid_outputs"},
      {"NonMaxSuppressionV5", lower_suppression, "selected_indices selected_scores valid_outputs"},
      {"ResizeArea", lower_resize_area},
      {"ResizeBicubic", resizing(Filter::Cubic)},
      {"ResizeBilinear", resizing(Filter::Linear)},
      {"ResizeNearestNeighbor", resizing(Filter::Nearest)},
  };
}

}  // namespace eaves::tensorflow
