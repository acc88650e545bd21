// Operators that read or write at indices that are data.
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/scope.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace eaves::onnx {
namespace {

using ops::from_either_end;

Results lower_gather_elements(const Call& call) {
  Value* data = call.input("data");
  Value* indices = call.indices("indices");
  const int64_t axis = call.axis("axis", data->rank());
  require(indices->rank() == data->rank(), "its indices {} must have as many axes as its data {}",
          to_string(indices->shape()), to_string(data->shape()));
  return {ops::indexed(call.graph(), indices->shape(), [&](Reader& at, const Index& i) {
    return at(data, with_axis(i, axis, from_either_end(at(indices, i), data->shape()[axis])));
  })};
}

/// How many axes of "data", after the first `batch`, each tuple along the last axis of "indices" names.
int64_t tuple_length(const Call& call, int64_t batch) {
  const Value* data = call.input("data");
  const Value* indices = call.indices("indices");
  require(batch >= 0 && batch < indices->rank(), "its indices {} must have more than {} axes",
          to_string(indices->shape()), batch);
  const int64_t length = call.scope().settle(indices->shape().back(), "the rank of the result");
  require(batch + length <= data->rank() && may_equal(part(indices->shape(), 0, batch), part(data->shape(), 0, batch)),
          "its indices {} do not fit its data {}", to_string(indices->shape()), to_string(data->shape()));
  return length;
}

Index read_tuple(Reader& at, Value* indices, const Index& which, const Shape& sizes) {
  Index tuple;
  for (const Expr& size : sizes) tuple.push_back(from_either_end(at(indices, joined({which, {tuple.size()}})), size));
  return tuple;
}

Results lower_gather_nd(const Call& call) {
  Value* data = call.input("data");
  Value* indices = call.input("indices");
  const int64_t batch = call.integer("batch_dims");
  const int64_t end = batch + tuple_length(call, batch);
  const int64_t outer = indices->rank() - 1;
  const Shape shape = joined({part(indices->shape(), 0, outer), part(data->shape(), end)});
  return {ops::indexed(call.graph(), shape, [&](Reader& at, const Index& i) {
    const Index tuple = read_tuple(at, indices, part(i, 0, outer), part(data->shape(), batch, end));
    return at(data, joined({part(i, 0, batch), tuple, part(i, outer)}));
  })};
}

std::optional<Op> combiner_of(const Call& call) {
  return parse_op(call.choice("reduction", {"none", "add", "mul", "min", "max"}));
}

Results lower_scatter_elements(const Call& call) {
  Value* data = call.input("data");
  Value* indices = call.shaped("indices", call.input("updates")->shape());
  return {ops::scatter(call.graph(), data, indices, call.input("updates"), call.axis("axis", data->rank()),
                       combiner_of(call))};
}

/// Each tuple names a row of the data as a matrix.
Results lower_scatter_nd(const Call& call) {
  Graph& graph = call.graph();
  Value* data = call.input("data");
  Value* indices = call.input("indices");
  const Shape named = part(data->shape(), 0, tuple_length(call, 0));
  const Shape row = part(data->shape(), std::ssize(named));
  const Shape tuples = part(indices->shape(), 0, indices->rank() - 1);
  Value* updates = reshaped(graph, call.shaped("updates", joined({tuples, row})), {product(tuples), product(row)});
  Value* rows = ops::indexed(graph, tuples, [&](Reader& at, const Index& i) {
    Index tuple = read_tuple(at, indices, i, named);
    for (size_t axis = 0; axis < tuple.size(); ++axis)
      tuple[axis] = required(in_bounds(tuple[axis], named[axis]), tuple[axis]);
    return flatten(tuple, named);
  });
  Value* result = ops::scatter(graph, reshaped(graph, data, {product(named), product(row)}),
                               reshaped(graph, rows, {product(tuples), 1}), updates, 0, combiner_of(call));
  return {reshaped(graph, result, data->shape())};
}

Results lower_tensor_scatter(const Call& call) {
  Value* cache = call.input("past_cache");
  const int64_t axis = call.axis("axis", cache->rank());
  require(axis > 0 && call.input("update")->rank() == cache->rank() && call.input("update")->dtype() == cache->dtype(),
          "it cannot write {} into {} along axis {}", to_string(call.input("update")->type), to_string(cache->type),
          axis);
  const Expr room = cache->shape()[axis];
  const Expr length = call.input("update")->shape()[axis];
  Value* update = call.shaped("update", with_axis(cache->shape(), axis, length));
  Value* starts = call.shaped("write_indices", {cache->shape()[0]});
  const bool wraps = call.choice("mode", {"linear", "circular"}) == "circular";
  return {ops::indexed(call.graph(), cache->shape(), [&](Reader& at, const Index& i) {
    const Expr start = starts != nullptr ? cast(DType::Int64, at(starts, {i[0]})) : 0;
    const Expr source = wraps ? floor_mod(i[axis] - start, room) : i[axis] - start;
    const Expr is_new = in_bounds(source, length);
    const Expr fits = wraps ? less_equal(length, room) : in_bounds(start, room - length + 1);
    return required(fits, select(is_new, at(update, with_axis(i, axis, source), is_new), at(cache, i)));
  })};
}

Results lower_one_hot(const Call& call) {
  Graph& graph = call.graph();
  Value* indices = converted(graph, call.input("indices"), DType::Int64);
  Value* values = call.shaped("values", {2});
  const int64_t axis = call.axis("axis", indices->rank() + 1);
  require(call.scalar("depth") != nullptr, "its input 'depth' must have one element");
  const Expr depth = call.scope().elements_of(converted(graph, call.scalar("depth"), DType::Int64)).front();
  const Shape shape = joined({part(indices->shape(), 0, axis), {depth}, part(indices->shape(), axis)});
  return {ops::indexed(graph, shape, [&](Reader& at, const Index& i) {
    const Expr hot = from_either_end(at(indices, joined({part(i, 0, axis), part(i, axis + 1)})), depth);
    return select(equal(hot, i[axis]), at(values, {1}), at(values, {0}));
  })};
}

Results lower_trilu(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.input("input");
  require(input->rank() >= 2, "its input must have at least 2 axes, but is {}", to_string(input->type));
  Value* k = call.scalar("k") != nullptr ? converted(graph, call.scalar("k"), DType::Int64) : scalar_of(graph, 0);
  Value* diagonals = ops::generate(graph, part(input->shape(), input->rank() - 2),
                                   Expr::argument(1, DType::Int64) - Expr::argument(0, DType::Int64));
  const auto keep = [&](const Expr& x, const Expr& diagonal, const Expr& edge) {
    return select(call.flag("upper") ? less_equal(edge, diagonal) : less_equal(diagonal, edge), x, 0);
  };
  return {ops::map(graph, keep, input, diagonals, k)};
}

Results lower_reverse_sequence(const Call& call) {
  Value* input = call.input("input");
  const int64_t time = call.axis("time_axis", input->rank());
  const int64_t batch = call.axis("batch_axis", input->rank());
  require(time != batch, "its 'time_axis' and its 'batch_axis' must differ");
  return {reversed_sequences(call.graph(), input, call.shaped("sequence_lens", {input->shape()[batch]}), time, batch)};
}

}  // namespace

std::vector<Operator> indexing_operators() {
  return {
      {"GatherElements", 11, "data indices", "axis=0", lower_gather_elements},
      {"GatherND", 11, "data indices", "batch_dims=0", lower_gather_nd},
      {"OneHot", 9, "indices depth values", "axis=-1", lower_one_hot},
      {"ReverseSequence", 10, "input sequence_lens", "batch_axis=1 time_axis=0", lower_reverse_sequence},
      {"Scatter", 9, "data indices updates", "axis=0", lower_scatter_elements},
      {"ScatterElements", 11, "data indices updates", "axis=0 reduction=none", lower_scatter_elements},
      {"ScatterND", 11, "data indices updates", "reduction=none", lower_scatter_nd},
      {"TensorScatter", 24, "past_cache update write_indices?", "axis=-2 mode=linear", lower_tensor_scatter},
      {"Trilu", 14, "input k?", "upper=1", lower_trilu},
  };
}

}  // namespace eaves::onnx
