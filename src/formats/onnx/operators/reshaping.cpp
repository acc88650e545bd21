// Operators that change a tensor's axes.
#include <algorithm>

#include "base/ceilings.h"
#include "formats/common/size_arithmetic.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/scope.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

/// total / given, with the sizes that they share cancelled first: sums of products do not divide as readily.
Expr missing_size(Shape total, const Shape& given) {
  Shape divisors;
  for (const Expr& size : given) {
    if (const auto shared = std::ranges::find(total, size); shared != total.end()) {
      total.erase(shared);
    } else {
      divisors.push_back(size);
    }
  }
  return floor_div(product(total), product(divisors));
}

/// Resolves 0 and -1 in a shape of which any entry may turn out to be one of those.
Shape resolved_at_run_time(Shape shape, const Shape& input, bool allows_zero) {
  for (size_t axis = 0; axis < std::min(shape.size(), input.size()) && !allows_zero; ++axis)
    shape[axis] = select(equal(shape[axis], 0), input[axis], shape[axis]);
  Expr given = 1;
  for (const Expr& size : shape) given = given * select(equal(size, -1), 1, size);
  for (Expr& size : shape) size = select(equal(size, -1), floor_div(product(input), given), size);
  return shape;
}

Results lower_reshape(const Call& call) {
  Value* input = call.input("data");
  Shape shape = call.sizes("shape");
  if (std::ranges::any_of(shape, is_read_at_run_time))
    return {ops::reshape(call.graph(), input, resolved_at_run_time(shape, input->shape(), call.flag("allowzero")))};
  const std::string asked = to_string(shape);
  for (size_t axis = 0; axis < shape.size() && !call.flag("allowzero"); ++axis) {
    if (shape[axis] != 0) continue;
    require(axis < input->shape().size(), "its shape {} copies axis {}, but its input is {}", asked, axis,
            to_string(input->shape()));
    shape[axis] = input->shape()[axis];
  }
  require(std::ranges::count(shape, Expr(-1)) <= 1, "its shape {} may hold -1 only once", asked);
  if (const auto missing = std::ranges::find(shape, Expr(-1)); missing != shape.end()) {
    *missing = 1;
    *missing = missing_size(input->shape(), shape);
    require(!differ(product(shape), product(input->shape())), "its input {} does not divide into shape {}",
            to_string(input->shape()), asked);
  }
  return {reshaped(call.graph(), input, shape)};
}

Results lower_flatten(const Call& call) {
  Value* input = call.input("input");
  const int64_t axis = call.integer("axis") == input->rank() ? input->rank() : call.axis("axis", input->rank());
  const std::span sizes(input->shape());
  return {reshaped(call.graph(), input, {product(sizes.first(axis)), product(sizes.subspan(axis))})};
}

Dims unit_axes(const Call& call, const Shape& shape) {
  Shape are_ones;
  for (const Expr& size : shape) are_ones.push_back(cast(DType::Int64, equal(size, 1)));
  const Dims settled = call.scope().settle(are_ones, "the rank of the result");
  Dims axes = axis_range(0, std::ssize(shape));
  std::erase_if(axes, [&](int64_t axis) { return settled[axis] == 0; });
  return axes;
}

Results lower_squeeze(const Call& call) {
  Value* input = call.input("data");
  Shape axes = call.symbolic_axes("axes", input->rank());
  if (axes.empty()) axes = to_shape(unit_axes(call, input->shape()));
  for (int axis = 0; axis < input->rank(); ++axis) {
    require(!always(is_among(axes, axis)) || !differ(input->shape()[axis], 1),
            "axis {} of its input {} must have size 1", axis, to_string(input->shape()));
  }
  return {reshaped(call.graph(), input, without(input->shape(), axes))};
}

Results lower_unsqueeze(const Call& call) {
  Value* input = call.input("data");
  require(call.has("axes"), "it lacks its attribute 'axes'");
  const Value* given = call.input("axes");
  const int64_t added = given != nullptr ? call.scope().settle(product(given->shape()), "the rank of the result")
                                         : std::ssize(call.known("axes"));
  if (added > kMostAxes) fail(ErrorKind::Unsupported, "it adds {} axes, and the most is {}", added, kMostAxes);
  const int rank = input->rank() + static_cast<int>(added);
  const Shape places = without(to_shape(axis_range(0, rank)), call.symbolic_axes("axes", rank));
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(entry_for(axis, places, input->shape(), 1));
  return {reshaped(call.graph(), input, shape)};
}

Results lower_transpose(const Call& call) {
  Value* input = call.input("data");
  Dims permutation = call.axes_or_all("perm", input->rank());
  if (call.integers("perm").empty()) std::ranges::reverse(permutation);
  return {ops::transpose(call.graph(), input, permutation)};
}

Results lower_expand(const Call& call) {
  Value* input = call.input("input");
  const Shape shape = ops::broadcast_shapes(input->shape(), call.sizes("shape"));
  return {shape == input->shape() ? input : ops::broadcast(call.graph(), input, shape)};
}

/// Broadcasts along a new axis in front of each that repeats.
Results lower_tile(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.input("input");
  const Shape repeats = call.sizes("repeats");
  require(repeats.size() == input->shape().size(), "its 'repeats' {} must have an entry for each axis of {}",
          to_string(repeats), to_string(input->shape()));
  Shape once;
  Shape repeated;
  Shape merged;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    const Expr& size = input->shape()[axis];
    if (repeats[axis] != 1) {
      once.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    once.push_back(size);
    repeated.push_back(size);
    merged.push_back(repeats[axis] * size);
  }
  if (once == repeated) return {input};
  return {ops::reshape(graph, ops::broadcast(graph, ops::reshape(graph, input, once), repeated), merged)};
}

struct Blocks {
  int64_t size;
  bool channel_first;  ///< Whether a deep tensor's channels run over (channel, row, column) or (row, column, channel).
};

Blocks blocks_of(const Call& call) {
  const Value* input = call.input("input");
  require(input->rank() == 4, "its input must have 4 axes, but is {}", to_string(input->type));
  const int64_t size = call.integer("blocksize");
  require(size > 0 && size <= kMaxSize, "its 'blocksize' must be from 1 to {}, not {}", kMaxSize, size);
  return {size, call.choice("mode", {"DCR", "CRD"}) == "CRD"};
}

Value* rearrange(Graph& graph, Value* input, Shape split, Dims permutation, Shape merged) {
  Value* permuted = ops::transpose(graph, ops::reshape(graph, input, std::move(split)), std::move(permutation));
  return ops::reshape(graph, permuted, std::move(merged));
}

Results lower_depth_to_space(const Call& call) {
  const auto [b, channel_first] = blocks_of(call);
  Value* input = call.input("input");
  const Shape& s = input->shape();
  const Expr c = exact_quotient(s[1], b * b, "number of channels");
  return {rearrange(call.graph(), input,
                    channel_first ? Shape{s[0], c, b, b, s[2], s[3]} : Shape{s[0], b, b, c, s[2], s[3]},
                    channel_first ? Dims{0, 1, 4, 2, 5, 3} : Dims{0, 3, 4, 1, 5, 2}, {s[0], c, s[2] * b, s[3] * b})};
}

Results lower_space_to_depth(const Call& call) {
  const auto [b, channel_first] = blocks_of(call);
  Value* input = call.input("input");
  const Shape& s = input->shape();
  const Expr h = exact_quotient(s[2], b, "height");
  const Expr w = exact_quotient(s[3], b, "width");
  return {rearrange(call.graph(), input, {s[0], s[1], h, b, w, b},
                    channel_first ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4}, {s[0], s[1] * b * b, h, w})};
}

}  // namespace

std::vector<Operator> reshaping_operators() {
  return {
      {"DepthToSpace", 1, "input", "blocksize mode=DCR", lower_depth_to_space},
      {"Expand", 8, "input shape", "", lower_expand},
      {"Flatten", 1, "input", "axis=1", lower_flatten},
      {"Reshape", 5, "data shape", "allowzero=0", lower_reshape},
      {"SpaceToDepth", 1, "input", "blocksize mode=DCR", lower_space_to_depth},
      {"Squeeze", 1, "data", "axes", lower_squeeze},
      {"Squeeze", 13, "data axes?", "", lower_squeeze},
      {"Tile", 6, "input repeats", "", lower_tile},
      {"Transpose", 1, "data", "perm", lower_transpose},
      {"Unsqueeze", 1, "data", "axes", lower_unsqueeze},
      {"Unsqueeze", 13, "data axes", "", lower_unsqueeze},
  };
}

}  // namespace eaves::onnx
