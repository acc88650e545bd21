// Moving elements by rules that do not depend on them.
#include "formats/common/size_arithmetic.h"
#include "formats/tensorflow/lowering/call.h"

namespace eaves::tensorflow {
namespace {

/// A node has this many results at most.
constexpr int64_t kMostParts = 1 << 16;

/// Whether a size is the -1 that stands for "the rest", as a Bool.
Expr is_rest(const Expr& size) { return equal(size, -1); }

Results lower_reshape(const Call& call) {
  Value* input = call.input(0);
  Shape shape = call.sizes(1);
  // A size computed from others is never meant as -1, though its range may allow that.
  const auto means_rest = [](const Expr& size) {
    return size.is_constant() || is_read_at_run_time(size) ? is_rest(size) : Expr::boolean(false);
  };
  // Where the shape has a 0, the other sizes decide the rest.
  const bool is_empty = std::ranges::count(shape, Expr(0)) != 0;
  Expr others = 1;
  Expr all = 1;
  for (const Expr& size : shape) others = others * (size == 0 ? 1 : select(means_rest(size), 1, size));
  for (const Expr& size : input->shape()) all = all * (is_empty && size == 0 ? 1 : size);
  for (Expr& size : shape)
    if (!always(!means_rest(size))) size = select(means_rest(size), floor_div(all, others), size);
  return {reshaped(call.graph(), input, shape)};
}

Results lower_squeeze(const Call& call) {
  Value* input = call.input(0);
  std::set<int64_t> axes;
  for (const int64_t axis : call.integers("squeeze_dims")) axes.insert(checked_axis(axis, input->rank()));
  for (int64_t axis = 0; axis < input->rank() && call.integers("squeeze_dims").empty(); ++axis) {
    const Expr& size = input->shape()[axis];
    if (size == 1) axes.insert(axis);
    if (size != 1 && !differ(size, 1))
      fail(ErrorKind::Unsupported, "its result's rank depends on whether {} is 1; fix that size", to_string(size));
  }
  return {without_axes(call.graph(), input, {axes.begin(), axes.end()})};
}

Results lower_expand_dims(const Call& call) {
  return {stack(call.graph(), {call.input(0)}, call.axis(1, call.input(0)->rank() + 1))};
}

Results lower_transpose(const Call& call) {
  Dims permutation = call.constants(1);
  for (int64_t& axis : permutation) axis = checked_axis(axis, call.input(0)->rank());
  return {ops::transpose(call.graph(), call.input(0), permutation)};
}

Results lower_pack(const Call& call) {
  return {stack(call.graph(), call.inputs(), checked_axis(call.integer("axis", 0), call.input(0)->rank() + 1))};
}

Results lower_unpack(const Call& call) {
  Value* input = call.input(0);
  const int64_t axis = checked_axis(call.integer("axis", 0), input->rank());
  const int64_t count = call.integer("num");
  require(count <= kMostParts && !differ(input->shape()[axis], count), "it cannot unpack {} tensors from axis {} of {}",
          count, axis, to_string(input->shape()));
  Results results;
  for (int64_t i = 0; i < count; ++i) results.push_back(element_at(call.graph(), input, axis, i));
  return results;
}

/// To a tensor that a loop only appends to.
Results append(const Call& call, List pieces) {
  const Results parts = call.inputs(1, call.count() - 1);
  if (pieces.filling->element != nullptr || call.axis(call.count() - 1, parts.front()->rank()) != 0)
    throw ListIsRead(*pieces.filling);
  pieces.filling->position = pieces.filling->iteration;
  pieces.filling->element = ops::concat(call.graph(), parts, 0);
  return {call.site().stand_in(std::move(pieces))};
}

Results lower_concat(const Call& call) {
  if (const List* list = call.site().list_of(call.operand(0)); list != nullptr && list->filling)
    return append(call, *list);
  Results parts = call.is("Concat") ? call.inputs(1) : call.inputs(0, call.count() - 1);
  const int64_t axis = call.axis(call.is("Concat") ? 0 : call.count() - 1, parts.front()->rank());
  return {ops::concat(call.graph(), std::move(parts), axis)};
}

Results split(Graph& graph, Value* input, int64_t axis, const Shape& sizes) {
  Results parts;
  Expr start = 0;
  for (const Expr& size : sizes) parts.push_back(section(graph, input, axis, std::exchange(start, start + size), size));
  require(!differ(start, input->shape()[axis]), "it cannot split axis {} of {} into {}", axis,
          to_string(input->shape()), to_string(sizes));
  return parts;
}

Results lower_split(const Call& call) {
  Value* input = call.input(1);
  const int64_t axis = call.axis(0, input->rank());
  const int64_t count = call.integer("num_split");
  require(count > 0 && count <= kMostParts, "it cannot make {} parts", count);
  return split(call.graph(), input, axis, Shape(count, exact_quotient(input->shape()[axis], count, "size")));
}

Results lower_split_v(const Call& call) {
  Value* input = call.input(0);
  const int64_t axis = call.axis(2, input->rank());
  Shape sizes = call.sizes(1);
  Expr rest = input->shape()[axis];
  for (const Expr& size : sizes) rest = rest - max(size, 0);
  for (Expr& size : sizes) size = select(is_rest(size), rest, size);
  return split(call.graph(), input, axis, sizes);
}

Results lower_slice(const Call& call) {
  Value* input = call.input(0);
  Shape sizes = call.sizes(2, input->rank());
  if (!is_settled(call.input(1)) &&
      std::ranges::all_of(sizes, [](const Expr& size) { return always(!is_rest(size)); })) {
    // Only the position depends on data, so the run need not pause.
    return {ops::indexed(call.graph(), sizes, [&](Reader& at, Index i) {
      for (size_t axis = 0; axis < i.size(); ++axis)
        i[axis] = i[axis] + cast(DType::Int64, at(call.input(1, 1, 1), {axis}));
      return at(input, i);
    })};
  }
  const Shape starts = call.sizes(1, input->rank());
  for (int axis = 0; axis < input->rank(); ++axis)
    sizes[axis] = select(is_rest(sizes[axis]), input->shape()[axis] - starts[axis], sizes[axis]);
  return {ops::slice(call.graph(), input, starts, Dims(input->rank(), 1), sizes)};
}

/// Python's subscripts, applied one at a time.
Results lower_strided_slice(const Call& call) {
  Graph& graph = call.graph();
  Value* result = call.input(0);
  const Dims steps = call.constants(3);
  require(steps.size() < 64, "it has {} subscripts", steps.size());
  const auto has = [&](std::string_view mask, size_t i) { return (call.integer(mask, 0) >> i & 1) != 0; };
  int axis = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (has("ellipsis_mask", i)) {
      int later = 0;
      for (size_t j = i + 1; j < steps.size(); ++j) later += has("new_axis_mask", j) ? 0 : 1;
      axis = std::max(axis, result->rank() - later);
      continue;
    }
    if (has("new_axis_mask", i)) {
      result = stack(graph, {result}, axis++);
      continue;
    }
    require(axis < result->rank() && steps[i] != 0, "its subscripts do not fit the shape {}",
            to_string(call.input(0)->shape()));
    const Expr size = result->shape()[axis];
    const auto given = [&](size_t input) { return ops::from_either_end(call.sizes(input, steps.size())[i], size); };
    if (has("shrink_axis_mask", i)) {
      result = is_settled(call.input(1))
                   ? element_at(graph, result, axis, given(1))
                   : ops::gather(graph, result, element_at(graph, call.input(1, 1, 1), 0, i), axis);
      continue;
    }
    const bool ascends = steps[i] > 0;
    const Expr low = ascends ? 0 : -1;
    const Expr high = low + size;
    const Expr first = has("begin_mask", i) ? (ascends ? low : high) : clamp(given(1), low, high);
    const Expr end = has("end_mask", i) ? (ascends ? high : low) : clamp(given(2), low, high);
    const int64_t step = std::clamp(steps[i], -kMaxSize, kMaxSize);
    const Expr count = max(ceil_div(ascends ? end - first : first - end, std::abs(step)), 0);
    Dims strides(result->rank(), 1);
    strides[axis] = step;
    if (step != 1 || count != size)
      result = ops::slice(graph, result, with_axis(Shape(result->rank()), axis, first), strides,
                          with_axis(result->shape(), axis, count));
    ++axis;
  }
  return {result};
}

Results lower_tile(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.input(0);
  const Shape copies = call.sizes(1, input->rank());
  Shape single;
  Shape repeated;
  Shape whole;
  for (int axis = 0; axis < input->rank(); ++axis) {
    const Expr& size = input->shape()[axis];
    single.insert(single.end(), {1, size});
    repeated.insert(repeated.end(), {copies[axis], size});
    whole.push_back(copies[axis] * size);
  }
  if (whole == input->shape()) return {input};
  return {reshaped(graph, ops::broadcast(graph, reshaped(graph, input, single), repeated), whole)};
}

/// The two columns of a matrix of sizes.
std::pair<Shape, Shape> margins(const Call& call, size_t position, size_t rows) {
  const Shape all = call.sizes(position, 2 * rows);
  std::pair<Shape, Shape> columns;
  for (size_t i = 0; i < all.size(); ++i) (i % 2 == 0 ? columns.first : columns.second).push_back(all[i]);
  return columns;
}

Value* zero_padded(Graph& graph, Value* input, const Shape& before, const Shape& after) {
  return ops::pad(graph, input, before, after, ops::PadMode::Constant,
                  scalar_of(graph, Expr::integer(input->dtype(), 0)));
}

Results lower_pad(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.input(0);
  const auto [before, after] = margins(call, 1, input->rank());
  if (call.is("Pad")) return {zero_padded(graph, input, before, after)};
  if (call.is("PadV2"))
    return {ops::pad(graph, input, before, after, ops::PadMode::Constant, call.scalar(2, input->dtype()))};
  if (call.string("mode") == "REFLECT") return {ops::pad(graph, input, before, after, ops::PadMode::Reflect, nullptr)};
  Shape shape = input->shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = before[axis] + shape[axis] + after[axis];
  return {ops::indexed(graph, shape, [&, &before = before](Reader& at, Index i) {
    for (size_t axis = 0; axis < i.size(); ++axis) {
      const Expr inside = i[axis] - before[axis];
      i[axis] = min(max(inside, -1 - inside), 2 * input->shape()[axis] - 1 - inside);
    }
    return at(input, i);
  })};
}

Results lower_reverse(const Call& call) {
  Value* result = call.input(0);
  for (const int64_t axis : call.constants(1))
    result = flipped(call.graph(), result, checked_axis(axis, result->rank()));
  return {result};
}

Results lower_space_to_batch(const Call& call) {
  Graph& graph = call.graph();
  const Shape block = call.sizes(1);
  const int64_t spatial = std::ssize(block);
  Value* input = call.input(0, static_cast<int>(spatial) + 1);
  const auto [before, after] = margins(call, 2, spatial);
  const Shape rest = part(input->shape(), spatial + 1);
  input =
      zero_padded(graph, input, joined({{0}, before, Shape(rest.size())}), joined({{0}, after, Shape(rest.size())}));
  Shape blocks{input->shape()[0]};
  Shape shape{input->shape()[0] * product(block)};
  for (int64_t axis = 0; axis < spatial; ++axis) {
    shape.push_back(exact_quotient(input->shape()[axis + 1], block[axis], "padded size"));
    blocks.insert(blocks.end(), {shape.back(), block[axis]});
  }
  Value* result = reshaped(graph, input, joined({blocks, rest}));
  for (int64_t axis = 0; axis < spatial; ++axis) result = with_axis_moved(graph, result, 2 + 2 * axis, axis);
  return {reshaped(graph, result, joined({shape, rest}))};
}

Results lower_batch_to_space(const Call& call) {
  Graph& graph = call.graph();
  const Shape block = call.sizes(1);
  const int64_t spatial = std::ssize(block);
  Value* input = call.input(0, static_cast<int>(spatial) + 1);
  const auto [before, after] = margins(call, 2, spatial);
  Shape shape = with_axis(input->shape(), 0, exact_quotient(input->shape()[0], product(block), "batch size"));
  Value* result = reshaped(graph, input, joined({block, shape}));
  for (int64_t axis = spatial - 1; axis >= 0; --axis) {
    result = with_axis_moved(graph, result, axis, 2 + 2 * axis);
    shape[axis + 1] = shape[axis + 1] * block[axis];
  }
  result = reshaped(graph, result, shape);
  for (int64_t axis = 0; axis < spatial; ++axis)
    result = section(graph, result, axis + 1, before[axis], shape[axis + 1] - before[axis] - after[axis]);
  return {result};
}

Results lower_depth_and_space(const Call& call) {
  Graph& graph = call.graph();
  const bool channels_first = call.string("data_format", "NHWC") != "NHWC";
  Value* image = with_axis_moved(graph, call.input(0, 4, 4), channels_first ? 1 : 3, 3);
  const Shape& in = image->shape();
  const Expr block = std::min(call.integer("block_size"), kMaxSize);
  const bool spreads = call.is("DepthToSpace");
  const Shape split = spreads ? Shape{in[0], in[1], in[2], block, block, exact_quotient(in[3], block * block, "depth")}
                              : Shape{in[0], exact_quotient(in[1], block, "height"),
                                      block, exact_quotient(in[2], block, "width"),
                                      block, in[3]};
  const Shape out = spreads ? Shape{in[0], in[1] * block, in[2] * block, split[5]}
                            : Shape{in[0], split[1], split[3], in[3] * block * block};
  Value* result = reshaped(graph, with_axis_moved(graph, reshaped(graph, image, split), 2, 3), out);
  return {with_axis_moved(graph, result, 3, channels_first ? 1 : 3)};
}

}  // namespace

std::vector<Operator> movement_operators() {
  return {
      {"BatchToSpaceND", lower_batch_to_space},
      {"BroadcastTo",
       [](const Call& call) { return Results{ops::broadcast(call.graph(), call.input(0), call.sizes(1))}; }},
      {"Concat ConcatV2", lower_concat},
      {"DepthToSpace SpaceToDepth", lower_depth_and_space},
      {"ExpandDims", lower_expand_dims},
      {"Pack", lower_pack},
      {"Pad PadV2 MirrorPad", lower_pad},
      {"Reshape", lower_reshape},
      {"ReverseV2", lower_reverse},
      {"Slice", lower_slice},
      {"SpaceToBatchND", lower_space_to_batch},
      {"Split", lower_split},
      {"SplitV", lower_split_v},
      {"Squeeze", lower_squeeze},
      {"StridedSlice", lower_strided_slice},
      {"Tile", lower_tile},
      {"Transpose", lower_transpose},
      {"Unpack", lower_unpack},
  };
}

}  // namespace eaves::tensorflow
