// Operators that accumulate, sort and select.
#include "ops/ordering.h"

#include <cmath>

#include "formats/common/detection.h"
#include "formats/common/size_arithmetic.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/compose.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/selection.h"

namespace eaves::onnx {
namespace {

template <Op kCombiner>
Results lower_cumulation(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.input("x");
  const Shape axes = call.symbolic_axes("axis", input->rank());
  require(axes.size() == 1, "its input 'axis' must have one element, not {}", axes.size());
  const int64_t axis = axes[0].constant().value_or(1);
  Value* lines = axes[0].is_constant() ? input : reshaped(graph, input, around(input->shape(), axes[0]));
  if (call.flag("reverse")) lines = flipped(graph, lines, axis);
  if (call.flag("exclusive")) {
    const Shape none(lines->rank());
    Value* first = scalar_of(graph, identity_of(kCombiner, input->dtype()));
    Value* longer = ops::pad(graph, lines, with_axis(none, axis, 1), none, ops::PadMode::Constant, first);
    lines = section(graph, longer, axis, 0, lines->shape()[axis]);
  }
  lines = ops::cumulate(graph, lines, kCombiner, axis);
  return {reshaped(graph, call.flag("reverse") ? flipped(graph, lines, axis) : lines, input->shape())};
}

/// Each prefix subtracts its own largest element, unless that is infinite.
Results lower_log_cum_sum_exp(const Call& call) {
  Graph& graph = call.graph();
  Value* input = widened(graph, call.floats("X", 1));
  const int64_t axis = call.axis("axis", input->rank());
  const auto over_prefixes = [&](Op combiner, const std::function<Expr(Reader&, const Index&, const Expr&)>& term) {
    return ops::indexed_reduce(
        graph, input->shape(), combiner, {input->shape()[axis]}, [&](Reader& at, const Index& i, const Index& k) {
          return select(less_equal(k[0], i[axis]), term(at, i, at(input, with_axis(i, axis, k[0]))),
                        identity_of(combiner, input->dtype()));
        });
  };
  Value* largest = over_prefixes(Op::Max, [](Reader& /*at*/, const Index& /*i*/, const Expr& x) { return x; });
  Value* offsets =
      ops::map(graph, [](const Expr& x) { return select(less(unary(Op::Abs, x), HUGE_VAL), x, 0); }, largest);
  Value* totals = over_prefixes(
      Op::Add, [&](Reader& at, const Index& i, const Expr& x) { return unary(Op::Exp, x - at(offsets, i)); });
  const auto finish = [&](const Expr& total, const Expr& offset) {
    return cast(call.input("X")->dtype(), unary(Op::Log, total) + offset);
  };
  return {ops::map(graph, finish, totals, offsets)};
}

/// The results are sorted, also where they need not be.
Results lower_top_k(const Call& call) {
  Value* input = call.input("X");
  const int64_t axis = call.axis("axis", input->rank());
  const bool largest = !call.has("largest") || call.flag("largest");
  Value* positions = ops::top_k(call.graph(), input, axis, call.size("k"), largest);
  if (input->rank() == 1) return {ops::gather(call.graph(), input, positions, 0), positions};
  Value* values = ops::indexed(call.graph(), positions->shape(), [&](Reader& at, const Index& i) {
    return at(input, with_axis(i, axis, at(positions, i)));
  });
  return {values, positions};
}

/// The rows of a padded result that count.
Value* leading(Graph& graph, Value* padded, const Expr& count) { return section(graph, padded, 0, 0, count); }

/// The row-major positions of the elements that are not zero.
Value* true_positions(Graph& graph, Value* input) {
  const Expr size = product(input->shape());
  const ops::Selection selection =
      ops::true_positions(graph, converted(graph, reshaped(graph, input, {size}), DType::Bool));
  return leading(graph, selection.rows, ops::read_count(graph, selection.count, size));
}

Results lower_non_zero(const Call& call) {
  Value* input = call.input("X");
  Value* positions = true_positions(call.graph(), input);
  if (input->rank() == 1) return {reshaped(call.graph(), positions, {1, positions->shape()[0]})};
  return {ops::indexed(call.graph(), {input->rank(), positions->shape()[0]}, [&](Reader& at, const Index& i) {
    return coordinate_at(at(positions, {i[1]}), input->shape(), i[0]);
  })};
}

/// The input and the attribute "axis". Without that, the input is flattened.
std::pair<Value*, int64_t> input_and_axis(const Call& call) {
  Value* input = call.inputs().front();
  if (call.has("axis")) return {input, call.axis("axis", input->rank())};
  return {reshaped(call.graph(), input, {product(input->shape())}), 0};
}

Results lower_compress(const Call& call) {
  const auto [input, axis] = input_and_axis(call);
  return {ops::gather(call.graph(), input, true_positions(call.graph(), call.input("condition")), axis)};
}

Results lower_unique(const Call& call) {
  Graph& graph = call.graph();
  const auto [input, axis] = input_and_axis(call);
  const Expr size = input->shape()[axis];
  Value* rows =
      reshaped(graph, with_axis_moved(graph, input, axis, 0), {size, product(without(input->shape(), {axis}))});
  const ops::Groups groups = ops::group_rows(graph, rows, call.flag("sorted"));
  const Expr count = ops::read_count(graph, groups.count, size);
  Value* firsts = leading(graph, groups.firsts, count);
  return {ops::gather(graph, input, firsts, axis), firsts, groups.group_of_row, leading(graph, groups.sizes, count)};
}

/// Boxes given by their centre and size, as two corners.
Value* corners_of(Graph& graph, Value* boxes) {
  return ops::indexed(graph, boxes->shape(), [&](Reader& at, const Index& i) {
    const Expr centre = at(boxes, with_axis(i, 2, floor_mod(i[2], 2)));
    const Expr half = at(boxes, with_axis(i, 2, floor_mod(i[2], 2) + 2)) * 0.5;
    return select(less(i[2], 2), centre - half, centre + half);
  });
}

Results lower_non_max_suppression(const Call& call) {
  Graph& graph = call.graph();
  Value* scores = converted(graph, call.floats_of_rank("scores", 3), DType::Float32);
  Value* boxes = converted(graph, call.shaped("boxes", {scores->shape()[0], scores->shape()[2], 4}), DType::Float32);
  const auto setting = [&](std::string_view name, const Expr& fallback) {
    Value* given = call.scalar(name);
    return given != nullptr ? converted(graph, given, fallback.dtype()) : scalar_of(graph, fallback);
  };
  Value* most = setting("max_output_boxes_per_class", 0);
  if (const auto known = ops::known_elements(*most)) most = scalar_of(graph, formats::as_size(known->front()));
  Value* kept = ops::suppress_overlaps(graph, call.flag("center_point_box") ? corners_of(graph, boxes) : boxes, scores,
                                       most, setting("iou_threshold", Expr::real(DType::Float32, 0)),
                                       setting("score_threshold", Expr::real(DType::Float32, NAN)));
  if (const Expr room = kept->shape()[2]; scores->shape()[0] == 1 && scores->shape()[1] == 1) {
    // A single line has no gaps to close.
    kept = reshaped(graph, kept, {room});
    const Expr count = ops::read_count(graph, formats::count_kept(graph, kept), room);
    Value* column = reshaped(graph, leading(graph, kept, count), {count, 1});
    return {ops::concat(graph, {zeros(graph, DType::Int64, {count, 2}), column}, 1)};
  }
  Value* positions = true_positions(graph, ops::map(graph, [](const Expr& box) { return less_equal(0, box); }, kept));
  return {ops::indexed(graph, {positions->shape()[0], 3}, [&](Reader& at, const Index& i) {
    const Index place = unflatten(at(positions, {i[0]}), kept->shape());
    return select(equal(i[1], 0), place[0], select(equal(i[1], 1), place[1], at(kept, place)));
  })};
}

}  // namespace

std::vector<Operator> ordering_operators() {
  return {
      {"Compress", 9, "input condition", "axis", lower_compress},
      {"CumProd", 26, "x axis", "exclusive=0 reverse=0", lower_cumulation<Op::Mul>},
      {"CumSum", 11, "x axis", "exclusive=0 reverse=0", lower_cumulation<Op::Add>},
      {"LogCumSumExp", 29, "X", "axis=0", lower_log_cum_sum_exp, "Takes time quadratic in the axis's size."},
      {"NonMaxSuppression", 10, "boxes scores max_output_boxes_per_class? iou_threshold? score_threshold?",
       "center_point_box=0", lower_non_max_suppression},
      {"NonZero", 9, "X", "", lower_non_zero},
      {"TopK", 1, "X", "axis=-1 k", lower_top_k},
      {"TopK", 10, "X k", "axis=-1", lower_top_k},
      {"TopK", 11, "X k", "axis=-1 largest=1 sorted", lower_top_k},
      {"Unique", 11, "X", "axis sorted=1", lower_unique, kOnHost},
  };
}

}  // namespace eaves::onnx
