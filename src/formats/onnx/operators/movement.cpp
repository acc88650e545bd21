// Operators that pick, join and pad.
#include "ops/movement.h"

#include <algorithm>
#include <numeric>

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"

namespace eaves::onnx {
namespace {

Results lower_concat(const Call& call) {
  require_one_type(call.inputs());
  const int64_t axis = call.axis("axis", call.inputs().front()->rank());
  return {call.inputs().size() == 1 ? call.inputs().front() : ops::concat(call.graph(), call.inputs(), axis)};
}

Results lower_gather(const Call& call) {
  Value* data = call.input("data");
  return {ops::gather(call.graph(), data, call.input("indices"), call.axis("axis", data->rank()))};
}

/// Where a slice starts or ends along an axis: negative positions count from the end, and all are clamped.
Expr slice_bound(const Expr& position, const Expr& size, const Expr& low, const Expr& high) {
  // Models say "to the end" with a huge number. Knowing that keeps a free size in its simple form.
  if (position->range.min >= kMaxSize) return high;
  if (position->range.max <= -kMaxSize) return low;
  return clamp(select(less(position, 0), position + size, position), low, high);
}

Results lower_slice(const Call& call) {
  Value* input = call.input("data");
  require(call.has("starts") && call.has("ends"), "it lacks its attribute 'starts' or 'ends'");
  const Shape given_starts = call.sizes("starts");
  const Shape given_ends = call.sizes("ends");
  const size_t count = given_starts.size();
  const Shape axes = call.has("axes")
                         ? call.symbolic_axes("axes", input->rank())
                         : to_shape(axis_range(0, std::min<int64_t>(std::ssize(given_starts), input->rank())));
  const Shape given_steps = call.has("steps") ? call.sizes("steps") : Shape(count, 1);
  require(given_ends.size() == count && axes.size() == count && given_steps.size() == count,
          "its starts {}, ends {}, axes {} and steps {} must be equally long", to_string(given_starts),
          to_string(given_ends), to_string(axes), to_string(given_steps));
  require(std::ranges::count(given_steps, Expr(0)) == 0, "its steps {} must not hold 0", to_string(given_steps));

  Shape starts;
  Shape steps;
  Shape sizes;
  for (int axis = 0; axis < input->rank(); ++axis) {
    const Expr& size = input->shape()[axis];
    const Expr step = clamp(entry_for(axis, axes, given_steps, 1), -kMaxSize, kMaxSize);
    const Expr ascends = less(0, step);
    const Expr last = select(ascends, size, size - 1);
    const Expr start =
        slice_bound(entry_for(axis, axes, given_starts, 0), size, select(ascends, 0, min(0, last)), last);
    const Expr end = slice_bound(entry_for(axis, axes, given_ends, kMaxSize), size, select(ascends, 0, -1), last);
    const bool is_whole = always(!is_among(axes, axis));
    starts.push_back(is_whole ? 0 : start);
    steps.push_back(step);
    sizes.push_back(is_whole ? size
                             : max(ceil_div(select(ascends, end - start, start - end), unary(Op::Abs, step)), 0));
  }
  if (const std::optional<Dims> fixed = static_dims(steps))
    return {ops::slice(call.graph(), input, starts, *fixed, sizes)};
  return {ops::indexed(call.graph(), sizes, [&](Reader& at, Index i) {
    for (int axis = 0; axis < input->rank(); ++axis) i[axis] = starts[axis] + i[axis] * steps[axis];
    return at(input, i);
  })};
}

/// Without "split" the parts are equal, except that from opset 18 the last may be smaller.
Shape split_sizes(const Call& call, const Expr& size) {
  const int64_t count = std::ssize(call.node().outputs);
  if (call.has("num_outputs")) {
    require(call.integer("num_outputs") == count, "its 'num_outputs' is {}, but it has {} outputs",
            call.integer("num_outputs"), count);
  }
  Shape parts = call.sizes("split");
  if (parts.empty()) {
    parts.assign(count, call.has("num_outputs") ? ceil_div(size, count) : floor_div(size, count));
    if (call.has("num_outputs")) parts.back() = size - parts.front() * (count - 1);
  }
  require(std::ssize(parts) == count, "its 'split' is {}, but it has {} outputs", to_string(parts), count);
  require(!differ(std::accumulate(parts.begin(), parts.end(), Expr(0)), size),
          "its parts {} do not add up to the axis's size, {}", to_string(parts), to_string(size));
  return parts;
}

Results lower_split(const Call& call) {
  Value* input = call.input("input");
  const int64_t axis = call.axis("axis", input->rank());
  const Shape sizes = split_sizes(call, input->shape()[axis]);
  // This has the run refuse a free size that leaves a remainder.
  if (!call.has("split") && !call.has("num_outputs"))
    input = reshaped(call.graph(), input, with_axis(input->shape(), axis, sizes.front() * sizes.size()));
  Expr start = 0;
  Results parts;
  for (const Expr& size : sizes) {
    parts.push_back(section(call.graph(), input, axis, start, size));
    start = start + size;
  }
  return parts;
}

Value* padding_value(const Call& call) {
  if (Value* given = call.scalar("constant_value")) return given;
  return scalar_of(call.graph(), Expr::real(call.input("data")->dtype(), call.has("value") ? call.real("value") : 0));
}

Results lower_pad(const Call& call) {
  using ops::PadMode;
  Value* input = call.input("data");
  const Shape axes =
      call.has("axes") ? call.symbolic_axes("axes", input->rank()) : to_shape(axis_range(0, input->rank()));
  const Shape pads = call.sizes("pads");
  require(pads.size() == 2 * axes.size(), "its 'pads' is {}, but must have {} entries", to_string(pads),
          2 * axes.size());
  Shape before;
  Shape after;
  for (int axis = 0; axis < input->rank(); ++axis) {
    before.push_back(entry_for(axis, axes, pads, 0));
    after.push_back(entry_for(axis, axes, std::span(pads).subspan(axes.size()), 0));
  }
  const std::string_view name = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (name == "constant") return {ops::pad(call.graph(), input, before, after, PadMode::Constant, padding_value(call))};
  const PadMode mode = name == "reflect" ? PadMode::Reflect : (name == "edge" ? PadMode::Edge : PadMode::Wrap);
  return {ops::pad(call.graph(), input, before, after, mode, nullptr)};
}

/// An odd element is cropped from the end, or added there.
Results lower_center_crop_pad(const Call& call) {
  Value* input = call.input("input_data");
  const Dims axes = call.axes_or_all("axes", input->rank());
  const Shape sizes = call.sizes("shape");
  require(sizes.size() == axes.size(), "its 'shape' is {}, but must have {} entries", to_string(sizes), axes.size());
  Shape before(input->rank());
  Shape after(input->rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr growth = sizes[i] - input->shape()[axes[i]];
    before[axes[i]] = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
    after[axes[i]] = growth - before[axes[i]];
  }
  Value* zero = scalar_of(call.graph(), Expr::integer(input->dtype(), 0));
  return {ops::pad(call.graph(), input, before, after, ops::PadMode::Constant, zero)};
}

}  // namespace

std::vector<Operator> movement_operators() {
  return {
      {"CenterCropPad", 18, "input_data shape", "axes", lower_center_crop_pad},
      {"Concat", 4, "inputs*", "axis", lower_concat},
      {"Gather", 1, "data indices", "axis=0", lower_gather},
      {"Pad", 2, "data", "mode=constant pads value=0", lower_pad},
      {"Pad", 11, "data pads constant_value?", "mode=constant", lower_pad},
      {"Pad", 18, "data pads constant_value? axes?", "mode=constant", lower_pad},
      {"Slice", 1, "data", "starts ends axes", lower_slice},
      {"Slice", 10, "data starts ends axes? steps?", "", lower_slice},
      {"Split", 2, "input", "axis=0 split", lower_split},
      {"Split", 13, "input split?", "axis=0", lower_split},
      {"Split", 18, "input split?", "axis=0 num_outputs", lower_split},
  };
}

}  // namespace eaves::onnx
