#include "ops/resize.h"

#include <cmath>

#include "formats/common/size_arithmetic.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace eaves::onnx {
namespace {

using Filter = ops::Resizing::Filter;

Expr real(const Expr& x) { return cast(DType::Float32, x); }
Expr position() { return Expr::argument(0, DType::Int64); }

/// How one axis changes. Coordinates are float32, in the order of the standard's formulas, so that ties fall as in
/// other runtimes.
struct AxisChange {
  Expr from;
  Expr to;
  Expr scale = real(1);
  std::optional<int64_t> whole_scale = 1;
  Expr crop_start = real(0);
  Expr crop_end = real(1);

  bool is_none() const { return whole_scale == 1 && crop_start == real(0) && crop_end == real(1); }
};

AxisChange by_scale(const Expr& size, const Expr& scale) {
  require(!always(less_equal(scale, 0)), "its scales must be positive, not {}", to_string(scale));
  const std::optional<int64_t> whole = whole_number(scale).value_or(scale).constant();
  if (whole) return {size, size * *whole, scale, whole};
  if (int exponent = 0; scale.is_constant() && std::frexp(scale->real, &exponent) == 0.5 && std::abs(exponent) < 30)
    return {size, floor_div(size, int64_t{1} << (1 - exponent)), scale, whole};
  return {size, clamp(cast(DType::Int64, real(size) * scale), 0, kMaxSize), scale, whole};
}

AxisChange by_size(const Expr& size, const Expr& target) {
  const std::optional<int64_t> factor = floor_div(target, size).constant();
  if (size == target) return {size, target};
  if (factor > 0 && size * *factor == target) return {size, target, real(*factor), factor};
  return {size, target, real(target) / real(size), std::nullopt};
}

/// Gives all of `axes` the smallest or the largest of their scales.
void keep_aspect_ratio(std::vector<AxisChange>& changes, const Dims& axes, Op pick) {
  Expr scale = changes[axes.front()].scale;
  for (const int64_t axis : axes) scale = binary(pick, scale, changes[axis].scale);
  for (const int64_t axis : axes) {
    const Expr size = changes[axis].from;
    changes[axis] = {size, clamp(cast(DType::Int64, real(size) * scale + 0.5), 0, kMaxSize), scale, std::nullopt};
  }
}

/// The oldest versions have no such attribute, and mean "asymmetric".
std::string_view coordinate_mode(const Call& call) {
  return call.choice("coordinate_transformation_mode",
                     {"asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

std::vector<AxisChange> changes_of(const Call& call) {
  const Value* input = call.input("X");
  const Dims axes = call.axes_or_all("axes", input->rank());
  const std::vector<Expr> scales = call.known("scales");
  const Shape sizes = call.sizes("sizes");
  require(scales.empty() != sizes.empty(), "it must have either 'scales' or 'sizes'");
  require(scales.size() + sizes.size() == axes.size(), "it has {} scales or sizes for {} axes",
          scales.size() + sizes.size(), axes.size());

  std::vector<AxisChange> changes;
  for (const Expr& size : input->shape()) changes.push_back({size, size});
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr& size = input->shape()[axes[i]];
    changes[axes[i]] = sizes.empty() ? by_scale(size, real(scales[i])) : by_size(size, sizes[i]);
  }
  const std::string_view policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!sizes.empty() && policy != "stretch")
    keep_aspect_ratio(changes, axes, policy == "not_larger" ? Op::Min : Op::Max);

  if (coordinate_mode(call) != "tf_crop_and_resize") return changes;
  const std::vector<Expr> roi = call.known("roi");
  require(roi.size() == 2 * axes.size(), "its 'roi' has {} entries, but must have {}", roi.size(), 2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    changes[axes[i]].crop_start = real(roi[i]);
    changes[axes[i]].crop_end = real(roi[i + axes.size()]);
  }
  return changes;
}

/// Where index `i` of the result lies in the input.
Expr coordinate(std::string_view mode, const AxisChange& change, const Expr& i) {
  const Expr x = real(i);
  Expr centred = (x + 0.5) / change.scale - 0.5;
  const Expr several = less(1, change.to);
  const Expr last = real(change.from - 1);
  const Expr intervals = real(max(change.to - 1, 1));
  if (mode == "half_pixel") return centred;
  if (mode == "asymmetric") return x / change.scale;
  if (mode == "tf_half_pixel_for_nn") return (x + 0.5) / change.scale;
  if (mode == "pytorch_half_pixel") return select(several, centred, 0);
  if (mode == "align_corners") return x * last / intervals;
  if (mode == "half_pixel_symmetric") return (x + 0.5 - real(change.to) * 0.5) / change.scale + last * 0.5;
  return select(several, change.crop_start * last + x * (change.crop_end - change.crop_start) * last / intervals,
                (change.crop_start + change.crop_end) * 0.5 * last);
}

/// The index for a whole scale, in integers: that fuses into a neighbour's addressing. Nothing for other coordinates.
std::optional<Expr> exact_nearest(std::string_view mode, std::string_view rounding, int64_t scale) {
  const bool centred = mode == "half_pixel" || mode == "pytorch_half_pixel" || mode == "half_pixel_symmetric";
  if (!centred && mode != "asymmetric" && mode != "tf_half_pixel_for_nn") return std::nullopt;
  // The coordinate is (2 i + offset) / (2 scale), and each rounding is a floor with a further offset.
  int64_t offset = centred ? 1 - scale : (mode == "asymmetric" ? 0 : 1);
  if (rounding == "ceil") offset += 2 * scale - 1;
  if (rounding == "round_prefer_ceil") offset += scale;
  if (rounding == "round_prefer_floor") offset += scale - 1;
  return floor_div(position() + (offset >> 1), scale);
}

Expr nearest_index(const Call& call, const AxisChange& change) {
  const std::string_view mode = coordinate_mode(call);
  const std::string_view rounding =
      call.choice("nearest_mode", {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"});
  if (change.whole_scale)
    if (const std::optional<Expr> exact = exact_nearest(mode, rounding, *change.whole_scale)) return *exact;

  const Expr x = coordinate(mode, change, position());
  const Expr below = unary(Op::Floor, x);
  Expr goes_up = Expr::boolean(rounding == "ceil") & less(below, x);
  constexpr double kTie = 1e-6;  // A scale such as 4 / 7 is rounded, and so may just miss a tie.
  if (rounding == "round_prefer_floor") goes_up = less(0.5 + kTie, x - below);
  if (rounding == "round_prefer_ceil") goes_up = less_equal(0.5 - kTie, x - below);
  // The oldest versions round down when they enlarge, and up when they shrink.
  if (!call.has("nearest_mode")) goes_up = less(change.scale, 1) & less(below, x);
  return cast(DType::Int64, select(goes_up, below + 1, below));
}

Expr filter_weight(const ops::Resizing& resizing, const Expr& d) {
  if (resizing.filter == Filter::Linear) return max(1 - d, 0);
  const double a = resizing.cubic_coefficient;
  return select(less(d, 1), (d * (a + 2) - (a + 3)) * d * d + 1,
                select(less(d, 2), (((d - 5) * d + 8) * d - 4) * a, 0));
}

/// Shrinks one axis with the filter stretched by 1 / scale, as a weighted mean of gathered taps.
Value* shrink_smoothly(const Call& call, Value* input, int axis, const AxisChange& change,
                       const ops::Resizing& resizing) {
  Graph& graph = call.graph();
  const Expr stretch = min(change.scale, 1);
  const Expr radius = unary(Op::Ceil, real(resizing.filter == Filter::Linear ? 1 : 2) / stretch);
  const Expr reach = clamp(cast(DType::Int64, radius), 1, kMaxSize / 2);
  const Expr centre = coordinate(coordinate_mode(call), change, position());
  const Expr tap = cast(DType::Int64, unary(Op::Floor, centre)) + 1 - reach + Expr::argument(1, DType::Int64);
  Expr weight = filter_weight(resizing, unary(Op::Abs, real(tap) - centre) * stretch);
  if (resizing.exclude_outside) weight = select(in_bounds(tap, change.from), weight, 0);

  Shape shape = {change.to, 2 * reach};
  Value* taps = ops::gather(graph, input, ops::generate(graph, shape, clamp(tap, 0, change.from - 1)), axis);
  shape.resize(taps->rank() - axis, 1);
  Value* weights = ops::generate(graph, shape, weight);
  const auto weigh = [](const Expr& x, const Expr& w, const Expr& total) { return x * cast(x.dtype(), w / total); };
  Value* terms = ops::map(graph, weigh, taps, weights, ops::reduce(graph, weights, ops::Reduction::Sum, {1}));
  return without_axes(graph, ops::reduce(graph, terms, ops::Reduction::Sum, {axis + 1}), {axis + 1});
}

/// A crop's positions that lie outside the input get "extrapolation_value".
Value* extrapolate(const Call& call, Value* resized, const std::vector<AxisChange>& changes) {
  Expr inside = Expr::boolean(true);
  for (int axis = 0; axis < resized->rank(); ++axis) {
    if (changes[axis].is_none()) continue;
    const Expr x = coordinate("tf_crop_and_resize", changes[axis], Expr::argument(axis, DType::Int64));
    inside = inside & less_equal(0, x) & less_equal(x, real(changes[axis].from - 1));
  }
  const Expr fill = Expr::real(resized->dtype(), call.real("extrapolation_value"));
  return ops::map(
      call.graph(), [&](const Expr& x, const Expr& keep) { return select(keep, x, fill); }, resized,
      ops::generate(call.graph(), resized->shape(), inside));
}

ops::Resizing filtering_of(const Call& call) {
  const std::string_view mode = call.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  if (mode == "nearest") return {};
  if (mode != "cubic") return {.filter = Filter::Linear, .exclude_outside = call.flag("exclude_outside")};
  return {.filter = Filter::Cubic,
          .cubic_coefficient = call.real("cubic_coeff_a"),
          .exclude_outside = call.flag("exclude_outside")};
}

Results lower_resize(const Call& call) {
  Graph& graph = call.graph();
  const std::vector<AxisChange> changes = changes_of(call);
  ops::Resizing resizing = filtering_of(call);
  const bool blends = resizing.filter != Filter::Nearest;
  const bool antialiases = blends && call.flag("antialias");
  const DType dtype = call.input("X")->dtype();

  Value* value = call.input("X");
  if (blends && !is_float(dtype)) value = converted(graph, value, DType::Float32);
  for (int axis = 0; axis < value->rank(); ++axis) {
    const AxisChange& change = changes[axis];
    Expr source = position();
    if (antialiases && !always(less_equal(1, change.scale))) {
      value = shrink_smoothly(call, widened(graph, value), axis, change, resizing);
    } else if (!change.is_none()) {
      source = blends ? coordinate(coordinate_mode(call), change, position()) : nearest_index(call, change);
    }
    resizing.shape.push_back(change.to);
    resizing.coordinates.push_back(source);
  }
  value = ops::resize(graph, value, resizing);
  if (blends && !is_float(dtype)) value = ops::map(graph, [](const Expr& x) { return unary(Op::Round, x); }, value);
  value = converted(graph, value, dtype);
  return {coordinate_mode(call) == "tf_crop_and_resize" ? extrapolate(call, value, changes) : value};
}

}  // namespace

std::vector<Operator> resize_operators() {
  return {
      {"Resize", 10, "X scales", "mode=nearest", lower_resize},
      {"Resize", 11, "X roi? scales? sizes?",
       "antialias=0 axes coordinate_transformation_mode=half_pixel cubic_coeff_a=-0.75 exclude_outside=0 "
       "extrapolation_value=0 keep_aspect_ratio_policy=stretch mode=nearest nearest_mode=round_prefer_floor",
       lower_resize},
      {"Upsample", 7, "X", "mode=nearest scales", lower_resize},
      {"Upsample", 9, "X scales", "mode=nearest", lower_resize},
  };
}

}  // namespace eaves::onnx
