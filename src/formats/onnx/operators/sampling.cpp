// Operators that sample pictures at coordinates that are data.
#include <algorithm>
#include <array>

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/repeat.h"
#include "formats/onnx/lowering/window_attributes.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace eaves::onnx {
namespace {

/// A pixel along one axis, and its share of a sample.
struct Tap {
  Expr position;
  Expr weight;
};

using Taps = std::vector<Tap>;

/// Going through Int32 leaves room to add to the result of a huge coordinate.
Expr as_position(const Expr& whole) { return cast(DType::Int64, cast(DType::Int32, whole)); }

Taps nearest_taps(const Expr& x) { return {{as_position(unary(Op::Round, x)), Expr::real(x.dtype(), 1)}}; }

Taps linear_taps(const Expr& x) {
  const Expr below = unary(Op::Floor, x);
  return {{as_position(below), 1 - (x - below)}, {as_position(below) + 1, x - below}};
}

Taps cubic_taps(const Expr& x) {
  constexpr double kA = -0.75;
  const auto near = [](const Expr& d) { return (d * (kA + 2) - (kA + 3)) * d * d + 1; };
  const auto far = [](const Expr& d) { return (((d - 5) * d + 8) * d - 4) * kA; };
  const Expr t = x - unary(Op::Floor, x);
  const Expr below = as_position(unary(Op::Floor, x));
  return {{below - 1, far(t + 1)}, {below, near(t)}, {below + 1, near(1 - t)}, {below + 2, far(2 - t)}};
}

/// Combines the weighted pixels of `image` at `index`, followed by the taps of each further axis. Outside it is 0.
Expr sample(Reader& at, Value* image, const Index& index, std::span<const Taps> axes, Op combiner = Op::Add) {
  const DType dtype = working_type(image->dtype());
  if (axes.empty()) return cast(dtype, at.padded(image, index));
  Expr total = identity_of(combiner, dtype);
  for (const Tap& tap : axes.front()) {
    const Expr inner = sample(at, image, joined({index, {tap.position}}), axes.subspan(1), combiner);
    total = binary(combiner, total, inner * cast(dtype, tap.weight));
  }
  return total;
}

/// Mirrors at the centres of the outermost pixels, or else at their edges.
Expr reflected(const Expr& position, const Expr& size, bool at_centres) {
  const Expr period = at_centres ? 2 * size - 2 : 2 * size;
  const Expr phase = floor_mod(position, period);
  return min(phase, at_centres ? period - phase : period - 1 - phase);
}

Taps grid_taps(const Call& call, const Expr& normalized, const Expr& size) {
  const bool aligns = call.flag("align_corners");
  const Expr length = cast(normalized.dtype(), size);
  const Expr x = aligns ? (normalized + 1) * 0.5 * (length - 1) : ((normalized + 1) * length - 1) * 0.5;
  const std::string_view mode = call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  Taps taps = mode == "nearest" ? nearest_taps(x) : (mode.ends_with("cubic") ? cubic_taps(x) : linear_taps(x));
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  for (Tap& tap : taps) {
    if (padding == "border") tap.position = clamp(tap.position, 0, size - 1);
    if (padding == "reflection") tap.position = reflected(tap.position, size, aligns);
  }
  return taps;
}

Results lower_grid_sample(const Call& call) {
  constexpr int kMostAxes = 4;  // A cubic sample has four taps for each.
  Graph& graph = call.graph();
  const DType dtype = call.input("X")->dtype();
  Value* input = is_float(dtype) ? call.input("X") : converted(graph, call.input("X"), DType::Float64);
  const int count = input->rank() - 2;
  require(count > 0, "its input must have a batch, channels and a further axis, but is {}", to_string(input->type));
  if (count > kMostAxes) fail(ErrorKind::Unsupported, "it samples along more than {} axes", kMostAxes);
  const Shape points = part(call.floats_of_rank("grid", input->rank())->shape(), 1, count + 1);
  Value* grid = call.shaped("grid", joined({{input->shape()[0]}, points, {count}}));

  return {ops::indexed(graph, joined({part(input->shape(), 0, 2), points}), [&](Reader& at, const Index& i) {
    std::vector<Taps> axes;
    for (int axis = 0; axis < count; ++axis) {
      // A point lists its innermost coordinate first.
      const Expr normalized = widened(at(grid, joined({{i[0]}, part(i, 2), {count - 1 - axis}})));
      axes.push_back(grid_taps(call, normalized, input->shape()[axis + 2]));
    }
    return cast(dtype, sample(at, input, part(i, 0, 2), axes));
  })};
}

Results lower_affine_grid(const Call& call) {
  const Shape size = call.sizes("size");
  const int64_t count = std::ssize(size) - 2;
  require(count == 2 || count == 3, "its 'size' is {}, but must have 4 or 5 entries", to_string(size));
  const Expr batch = call.floats_of_rank("theta", 3)->shape()[0];
  Value* theta = call.shaped("theta", {batch, count, count + 1});
  return {ops::indexed(call.graph(), joined({{batch}, part(size, 2), {count}}), [&](Reader& at, const Index& i) {
    const auto coefficient = [&](int64_t column) { return cast(DType::Float64, at(theta, {i[0], i.back(), column})); };
    Expr total = coefficient(count);
    for (int64_t axis = 0; axis < count; ++axis) {
      const Expr length = cast(DType::Float64, size[axis + 2]);
      const Expr twice = cast(DType::Float64, 2 * i[axis + 1]);
      const Expr x = call.flag("align_corners") ? twice / max(length - 1, 1) - 1 : (twice + 1) / length - 1;
      total = total + coefficient(count - 1 - axis) * x;
    }
    return cast(theta->dtype(), total);
  })};
}

/// How the bins of RoiAlign's boxes are sampled.
class BoxSampler {
 public:
  explicit BoxSampler(const Call& call)
      : call_(call),
        bins_{call.integer("output_height"), call.integer("output_width")},
        ratio_(std::clamp<int64_t>(call.integer("sampling_ratio"), 0, kMaxSize)),
        is_centred_(call.choice("coordinate_transformation_mode", {"output_half_pixel", "half_pixel"}) == "half_pixel"),
        combiner_(call.choice("mode", {"avg", "max"}) == "max" ? Op::Max : Op::Add) {}

  const Dims& bins() const { return bins_; }
  Op combiner() const { return combiner_; }
  /// Along each axis of a bin; 0 if that depends on the box.
  int64_t ratio() const { return ratio_; }

  /// How many samples each bin of a box has.
  Expr count(Reader& at, Value* boxes, const Expr& box) const {
    return side(at, boxes, box, 0).samples * side(at, boxes, box, 1).samples;
  }

  /// Sample `k` of the bin at `i`. `tensors` are the pictures, the boxes, and each box's picture.
  Expr value(Reader& at, const Results& tensors, const Index& i, const Expr& k) const {
    Value* image = tensors[0];
    const std::array sides = {side(at, tensors[1], i[0], 0), side(at, tensors[1], i[0], 1)};
    const Index place = unflatten(k, {sides[0].samples, sides[1].samples});
    std::vector<Taps> axes;
    Expr is_near = Expr::boolean(true);
    for (int axis = 0; axis < 2; ++axis) {
      const auto& [start, bin, samples] = sides.at(axis);
      const auto real = [&](const Expr& integer) { return cast(sides[0].bin.dtype(), integer); };
      const Expr x = start + real(i[axis + 2]) * bin + (real(place[axis]) + 0.5) * bin / real(samples);
      const Expr size = real(image->shape()[axis + 2]);
      is_near = is_near & less_equal(-1, x) & less_equal(x, size);
      axes.push_back(linear_taps(clamp(x, 0, size - 1)));
    }
    const Expr picture = cast(DType::Int64, at(tensors[2], {i[0]}));
    const Expr checked = required(in_bounds(picture, image->shape()[0]), picture);
    return select(is_near, sample(at, image, {checked, i[1]}, axes, combiner_), 0);
  }

 private:
  struct Side {
    Expr start;
    Expr bin;
    Expr samples;
  };

  /// Boxes are (left, top, right, bottom), and axis 0 is vertical.
  Side side(Reader& at, Value* boxes, const Expr& box, int axis) const {
    const auto edge = [&](int column) {
      return widened(at(boxes, {box, column - axis})) * call_.real("spatial_scale") - (is_centred_ ? 0.5 : 0.0);
    };
    const Expr bin = (is_centred_ ? edge(3) - edge(1) : max(edge(3) - edge(1), 1)) / bins_[axis];
    return {edge(1), bin, ratio_ > 0 ? Expr(ratio_) : max(as_position(unary(Op::Ceil, bin)), 0)};
  }

  const Call& call_;
  Dims bins_;
  int64_t ratio_;
  bool is_centred_;
  Op combiner_;
};

/// Takes one sample of every bin in each iteration, until the largest box is done.
Value* combine_varying_samples(const Call& call, const BoxSampler& sampler, const Results& tensors,
                               const Shape& shape) {
  Graph& graph = call.graph();
  Value* trips = ops::indexed_reduce(
      graph, {}, Op::Max, {shape[0]},
      [&](Reader& at, const Index& /*i*/, const Index& k) { return sampler.count(at, tensors[1], k[0]); });
  const auto add_sample = [&](Scope& scope, const Iteration& now) {
    return Outcome{{ops::indexed(scope.graph(), shape, [&](Reader& at, const Index& i) {
      const Expr k = at(now.number, {});
      const Expr so_far = at(now.carried[0], i);
      const Expr combined = binary(sampler.combiner(), so_far, sampler.value(at, now.invariant, i, k));
      return select(less(k, sampler.count(at, now.invariant[1], i[0])), combined, so_far);
    })}};
  };
  Value* start = ops::generate(graph, shape, identity_of(sampler.combiner(), working_type(tensors[0]->dtype())));
  return repeat(call.scope(), trips, scalar_of(graph, Expr::boolean(true)), {start}, tensors, add_sample).front();
}

Results lower_roi_align(const Call& call) {
  Graph& graph = call.graph();
  const BoxSampler sampler(call);
  const Expr boxes = call.floats_of_rank("rois", 2)->shape()[0];
  const Results tensors = {call.floats_of_rank("X", 4), call.shaped("rois", {boxes, 4}),
                           call.shaped("batch_indices", {boxes})};
  const Shape shape = joined({{boxes, tensors[0]->shape()[1]}, to_shape(sampler.bins())});
  const auto value = [&](Reader& at, const Index& i, const Index& k) { return sampler.value(at, tensors, i, k[0]); };
  Value* combined = sampler.ratio() > 0 ? ops::indexed_reduce(graph, shape, sampler.combiner(),
                                                              {sampler.ratio() * sampler.ratio()}, value)
                                        : combine_varying_samples(call, sampler, tensors, shape);
  return {ops::indexed(graph, shape, [&](Reader& at, const Index& i) {
    const Expr count = cast(combined->dtype(), sampler.count(at, tensors[1], i[0]));
    const Expr result = sampler.combiner() == Op::Max ? at(combined, i) : at(combined, i) / count;
    return cast(tensors[0]->dtype(), select(equal(count, 0), 0, result));
  })};
}

/// The maximum of each bin, over its columns and then over its rows. A box is (picture, left, top, right, bottom).
Results lower_max_roi_pool(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.floats_of_rank("X", 4);
  Value* boxes = call.shaped("rois", {call.floats_of_rank("rois", 2)->shape()[0], 5});
  const Dims bins = per_axis(call, "pooled_shape", 2, 1);
  const auto covers = [&](Reader& at, const Index& i, int axis, const Expr& pixel) {
    const auto edge = [&](int column) {
      const Expr x = widened(at(boxes, {i[0], column + 2 - axis})) * call.real("spatial_scale");
      return select(less(x, 0), unary(Op::Ceil, x - 0.5), unary(Op::Floor, x + 0.5));
    };
    const Expr width = max(edge(4) - edge(2) + 1, 1) / bins[axis - 2];
    const Expr bin = cast(width.dtype(), i[axis]);
    const Expr offset = cast(width.dtype(), pixel) - edge(2);
    return less_equal(unary(Op::Floor, bin * width), offset) & less(offset, unary(Op::Ceil, (bin + 1) * width));
  };
  const Expr none = identity_of(Op::Max, input->dtype());
  const Shape& shape = input->shape();
  Value* rows = ops::indexed_reduce(
      graph, {boxes->shape()[0], shape[1], shape[2], bins[1]}, Op::Max, {shape[3]},
      [&](Reader& at, const Index& i, const Index& k) {
        return select(covers(at, i, 3, k[0]), at(input, {as_position(at(boxes, {i[0], 0})), i[1], i[2], k[0]}), none);
      });
  Value* maxima = ops::indexed_reduce(graph, with_axis(rows->shape(), 2, bins[0]), Op::Max, {shape[2]},
                                      [&](Reader& at, const Index& i, const Index& k) {
                                        return select(covers(at, i, 2, k[0]), at(rows, with_axis(i, 2, k[0])), none);
                                      });
  return {ops::map(graph, [&](const Expr& x) { return select(equal(x, none), 0, x); }, maxima)};
}

/// Samples each tap of each window into a matrix, and multiplies that by the weights.
Results lower_deform_conv(const Call& call) {
  Graph& graph = call.graph();
  require_one_type(call.inputs());
  Value* input = call.floats("X");
  const ops::Window window = declared_window(call, kernel_of(call, *input, *call.input("W")));
  const Shape kernel = to_shape(window.size);
  const Shape places = places_of(window, part(input->shape(), 2));
  const int64_t count = std::ssize(kernel);
  const Expr batch = input->shape()[0];
  const Expr channels = input->shape()[1];
  const Expr filters = call.input("W")->shape()[0];
  const int64_t groups = call.integer("group");
  const int64_t offset_groups = call.integer("offset_group");
  const Expr per_group = exact_quotient(channels, groups, "number of channels");
  const Expr per_offset = exact_quotient(channels, offset_groups, "number of channels");
  Value* offsets = call.shaped("offset", joined({{batch, product(kernel) * offset_groups * count}, places}));
  Value* mask = call.shaped("mask", joined({{batch, product(kernel) * offset_groups}, places}));

  Value* columns = ops::indexed(graph, joined({{batch, channels}, kernel, places}), [&](Reader& at, const Index& i) {
    const Index tap = part(i, 2, 2 + count);
    const Index place = part(i, 2 + count);
    const Expr row = floor_div(i[1], per_offset) * product(kernel) + flatten(tap, kernel);
    std::vector<Taps> axes;
    for (int64_t axis = 0; axis < count; ++axis) {
      const Expr offset = widened(at(offsets, joined({{i[0], row * count + axis}, place})));
      axes.push_back(linear_taps(cast(offset.dtype(), tap_position(window, axis, place[axis], tap[axis])) + offset));
    }
    const Expr value = sample(at, input, part(i, 0, 2), axes);
    return cast(input->dtype(), mask != nullptr ? value * widened(at(mask, joined({{i[0], row}, place}))) : value);
  });
  const Expr depth = per_group * product(kernel);
  Value* weights = reshaped(graph, call.shaped("W", joined({{filters, per_group}, kernel})),
                            {groups, exact_quotient(filters, groups, "number of filters"), depth});
  Value* result = ops::matmul(graph, weights, reshaped(graph, columns, {batch, groups, depth, product(places)}));
  Value* bias = call.has("B") ? along(graph, call.shaped("B", {filters}), 1, input->rank()) : nullptr;
  return {sum(graph, reshaped(graph, result, joined({{batch, filters}, places})), bias)};
}

}  // namespace

std::vector<Operator> sampling_operators() {
  return {
      {"AffineGrid", 20, "theta size", "align_corners=0", lower_affine_grid},
      {"DeformConv", 19, "X W offset B? mask?", "dilations group=1 kernel_shape offset_group=1 pads strides",
       lower_deform_conv},
      {"GridSample", 16, "X grid", "align_corners=0 mode=linear padding_mode=zeros", lower_grid_sample},
      {"MaxRoiPool", 1, "X rois", "pooled_shape spatial_scale=1", lower_max_roi_pool},
      {"RoiAlign", 10, "X rois batch_indices",
       "mode=avg output_height=1 output_width=1 sampling_ratio=0 spatial_scale=1", lower_roi_align},
      {"RoiAlign", 16, "X rois batch_indices",
       "coordinate_transformation_mode=half_pixel mode=avg output_height=1 output_width=1 sampling_ratio=0 "
       "spatial_scale=1",
       lower_roi_align},
  };
}

}  // namespace eaves::onnx
