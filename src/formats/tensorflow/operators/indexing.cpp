// Operators that find positions, or go by them.
#include <cmath>

#include "base/elements.h"
#include "formats/tensorflow/lowering/call.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "ops/selection.h"

namespace eaves::tensorflow {
namespace {

Expr as_index(const Expr& integer) { return cast(DType::Int64, integer); }

Results lower_gather(const Call& call) {
  Value* input = call.input(0);
  Value* indices = call.input(1);
  int64_t batch = call.integer("batch_dims", 0);
  if (batch < 0) batch += indices->rank();
  const int64_t axis = call.count() > 2 ? call.axis(2, input->rank()) : checked_axis(batch, input->rank());
  if (batch == 0) return {ops::gather(call.graph(), input, indices, axis)};
  require(batch > 0 && batch <= axis && batch <= indices->rank(), "it cannot have {} batch axes", batch);
  const int64_t end = axis + indices->rank() - batch;
  const Shape shape =
      joined({part(input->shape(), 0, axis), part(indices->shape(), batch), part(input->shape(), axis + 1)});
  return {ops::indexed(call.graph(), shape, [&](Reader& at, const Index& i) {
    const Expr position = as_index(at(indices, joined({part(i, 0, batch), part(i, axis, end)})));
    return at(input, joined({part(i, 0, axis), {position}, part(i, end)}));
  })};
}

/// How many of `rank` axes each row of indices names.
int64_t depth_of(const Value* indices, size_t rank) {
  const std::optional<int64_t> depth = indices->shape().back().constant();
  require(depth && *depth <= static_cast<int64_t>(rank), "indices of shape {} do not fit {} axes",
          to_string(indices->shape()), rank);
  return *depth;
}

Index row_of(Reader& at, Value* indices, const Index& row, int64_t depth) {
  Index index;
  for (int64_t axis = 0; axis < depth; ++axis) index.push_back(as_index(at(indices, joined({row, {axis}}))));
  return index;
}

Results lower_gather_nd(const Call& call) {
  Value* input = call.input(0);
  Value* indices = call.input(1, 1);
  const int64_t depth = depth_of(indices, input->rank());
  const int64_t outer = indices->rank() - 1;
  const Shape shape = joined({part(indices->shape(), 0, outer), part(input->shape(), depth)});
  return {ops::indexed(call.graph(), shape, [&](Reader& at, const Index& i) {
    return at(input, joined({row_of(at, indices, part(i, 0, outer), depth), part(i, outer)}));
  })};
}

/// Writes the slices of `updates` to the rows of `target` that `rows` names.
Value* scatter_rows(Graph& graph, Value* target, Value* rows, Value* updates, std::optional<Op> combiner) {
  const Expr count = product(rows->shape());
  const Expr width = product(part(target->shape(), 1));
  Value* result =
      ops::scatter(graph, reshaped(graph, target, {target->shape()[0], width}), reshaped(graph, rows, {count, 1}),
                   reshaped(graph, updates, {count, width}), 0, combiner);
  return reshaped(graph, result, target->shape());
}

Lowering scattering(std::optional<Op> combiner) {
  return [combiner](const Call& call) -> Results {
    Graph& graph = call.graph();
    const bool is_fresh = call.is("ScatterNd");
    Value* indices = call.input(is_fresh ? 0 : 1, 1);
    Value* updates = call.input(is_fresh ? 1 : 2);
    if (call.is("TensorScatterSub")) updates = ops::map(graph, std::negate(), updates);
    Value* target = is_fresh ? zeros(graph, updates->dtype(), call.sizes(2)) : call.input(0);
    const int64_t depth = depth_of(indices, target->rank());
    const Shape outer = part(target->shape(), 0, depth);
    Value* rows = ops::indexed(graph, part(indices->shape(), 0, indices->rank() - 1), [&](Reader& at, const Index& i) {
      Index index = row_of(at, indices, i, depth);
      for (int64_t axis = 0; axis < depth; ++axis)
        index[axis] = required(in_bounds(index[axis], outer[axis]), index[axis]);
      return flatten(index, outer);
    });
    Value* flat = reshaped(graph, target, joined({{product(outer)}, part(target->shape(), depth)}));
    return {reshaped(graph, scatter_rows(graph, flat, rows, updates, combiner), target->shape())};
  };
}

/// One more than the largest of some indices.
Expr extent_of(const Call& call, Value* indices) {
  Graph& graph = call.graph();
  Value* last = ops::reduce(graph, reshaped(graph, indices, {product(indices->shape())}), ops::Reduction::Max, {0});
  return count_of(call.site(), ops::map(graph, [](const Expr& x) { return max(x, -1) + 1; }, last));
}

/// The value that leaves a finite one as it is.
Expr finite_identity(Op combiner, DType dtype) {
  if (!is_float(dtype) || (combiner != Op::Min && combiner != Op::Max)) return identity_of(combiner, dtype);
  const double largest = dtype == DType::Float64   ? std::numeric_limits<double>::max()
                         : dtype == DType::Float32 ? std::numeric_limits<float>::max()
                         : dtype == DType::Float16 ? 0x1.ffcp15
                                                   : 0x1.fep127;
  return Expr::real(dtype, combiner == Op::Min ? largest : -largest);
}

/// The sparse ones first gather their rows.
Lowering by_segments(Op combiner) {
  return [combiner](const Call& call) -> Results {
    Graph& graph = call.graph();
    const std::string& op = call.node().op;
    const bool is_sparse = op.starts_with("Sparse");
    Value* ids = is_sparse ? call.input(2, 1, 1) : call.input(1);
    Value* data = call.input(0, ids->rank());
    if (is_sparse) data = ops::gather(graph, data, call.input(1, 1, 1), 0);
    const DType dtype = data->dtype();
    const bool is_sorted = !op.starts_with("Unsorted");
    const Expr count = is_sorted ? extent_of(call, ids) : call.size(2);
    // What has a negative id goes to a spare row in front.
    Value* rows = ops::map(graph, [](const Expr& id) { return max(as_index(id), -1) + 1; }, ids);
    const auto combined = [&](Value* values, Op how) {
      const Shape shape = joined({{count + 1}, part(values->shape(), ids->rank())});
      Value* start = ops::generate(graph, shape, finite_identity(how, dtype));
      return section(graph, scatter_rows(graph, start, rows, values, how), 0, 1, count);
    };
    Value* result = combined(data, combiner);
    if (!is_sorted || op.ends_with("Sum") || op.ends_with("Prod")) return {result};
    Value* members =
        along(graph, combined(ops::generate(graph, ids->shape(), Expr::integer(dtype, 1)), Op::Add), 0, result->rank());
    const auto finish = [&](const Expr& x, const Expr& n) {
      const Expr divisor = op.ends_with("SqrtN") ? unary(Op::Sqrt, n) : n;
      return select(equal(n, 0), 0, combiner == Op::Add ? x / divisor : x);
    };
    return {ops::map(graph, finish, result, members)};
  };
}

/// Where a tensor is true, as row-major positions.
Value* true_positions(const Call& call, Value* flags) {
  Graph& graph = call.graph();
  const Expr all = product(flags->shape());
  const ops::Selection found = ops::true_positions(graph, reshaped(graph, flags, {all}));
  return section(graph, found.rows, 0, 0, count_of(call.site(), found.count, all));
}

Results lower_where(const Call& call) {
  Graph& graph = call.graph();
  Value* flags = converted(graph, call.input(0), DType::Bool);
  Value* positions = true_positions(call, flags);
  const Shape shape{positions->shape()[0], flags->rank()};
  if (flags->rank() == 1) return {reshaped(graph, positions, shape)};
  return {ops::indexed(graph, shape, [&](Reader& at, const Index& i) {
    return coordinate_at(at(positions, {i[0]}), flags->shape(), i[1]);
  })};
}

Results lower_partition(const Call& call) {
  Graph& graph = call.graph();
  Value* ids = call.input(1);
  Value* data = call.input(0, ids->rank());
  Value* rows = reshaped(graph, data, joined({{product(ids->shape())}, part(data->shape(), ids->rank())}));
  const int64_t count = call.integer("num_partitions");
  require(count <= 1024, "it cannot make {} parts", count);
  Results parts;
  for (int64_t id = 0; id < count; ++id) {
    Value* members = ops::map(graph, [&](const Expr& x) { return equal(x, id); }, ids);
    parts.push_back(ops::gather(graph, rows, true_positions(call, members), 0));
  }
  return parts;
}

Results lower_stitch(const Call& call) {
  Graph& graph = call.graph();
  const size_t count = std::max<size_t>(call.count() / 2, 1);
  Results indices;
  Results rows;
  for (size_t i = 0; i < count; ++i) {
    const Shape& shape = call.input(i)->shape();
    Value* data = call.input(count + i, call.input(i)->rank());
    indices.push_back(reshaped(graph, call.input(i), {product(shape)}));
    rows.push_back(reshaped(graph, data, joined({{product(shape)}, part(data->shape(), std::ssize(shape))})));
  }
  Value* positions = ops::concat(graph, indices, 0);
  Value* updates = ops::concat(graph, rows, 0);
  Value* start = zeros(graph, updates->dtype(), with_axis(updates->shape(), 0, extent_of(call, positions)));
  return {scatter_rows(graph, start, positions, updates, std::nullopt)};
}

Results lower_unique(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.input(0, 1, 1);
  const DType dtype = call.dtype("out_idx", DType::Int32);
  const ops::Groups groups = ops::group_rows(graph, reshaped(graph, input, {input->shape()[0], 1}), false);
  const Expr count = count_of(call.site(), groups.count, input->shape()[0]);
  Results results{ops::gather(graph, input, section(graph, groups.firsts, 0, 0, count), 0),
                  converted(graph, groups.group_of_row, dtype)};
  if (call.is("UniqueWithCounts"))
    results.push_back(converted(graph, section(graph, groups.sizes, 0, 0, count), dtype));
  return results;
}

Results lower_top_k(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.input(0, 1);
  const int64_t axis = input->rank() - 1;
  const Expr count = call.is("TopK") ? call.integer("k") : count_of(call.site(), call.input(1), input->shape()[axis]);
  Value* positions = ops::top_k(graph, input, axis, count, true);
  const auto pick = [&](Reader& at, const Index& i) { return at(input, with_axis(i, axis, at(positions, i))); };
  return {axis == 0 ? ops::gather(graph, input, positions, 0) : ops::indexed(graph, positions->shape(), pick),
          converted(graph, positions, call.dtype("index_type", DType::Int32))};
}

Results lower_in_top_k(const Call& call) {
  Graph& graph = call.graph();
  Value* scores = call.input(0, 2, 2);
  Value* targets = call.input(1, 1, 1);
  const Expr classes = scores->shape()[1];
  // A row with a score that is not finite, or without its target, counts as last.
  Value* better =
      ops::indexed_reduce(graph, targets->shape(), Op::Add, {classes}, [&](Reader& at, const Index& i, const Index& k) {
        const Expr target = as_index(at(targets, i));
        const Expr score = at(scores, {i[0], k[0]});
        const Expr is_sound = in_bounds(target, classes) & less(unary(Op::Abs, score), HUGE_VAL);
        return select(is_sound, as_index(less(at.padded(scores, {i[0], target}), score)), kMaxSize);
      });
  Value* k = call.count() > 2 ? call.scalar(2, DType::Int64) : scalar_of(graph, call.integer("k"));
  return {ops::map(graph, [](const Expr& rank, const Expr& most) { return less(rank, most); }, better, k)};
}

Results lower_one_hot(const Call& call) {
  Value* indices = call.input(0);
  const int64_t axis = checked_axis(call.integer("axis", -1), indices->rank() + 1);
  const Shape shape = joined({part(indices->shape(), 0, axis), {call.size(1)}, part(indices->shape(), axis)});
  return {ops::indexed(call.graph(), shape, [&](Reader& at, const Index& i) {
    const Expr hot = as_index(at(indices, joined({part(i, 0, axis), part(i, axis + 1)})));
    return select(equal(hot, i[axis]), at(call.input(2, 0, 0), {}), at(call.input(3, 0, 0), {}));
  })};
}

Results lower_roll(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.input(0);
  const Dims axes = call.constants(2);
  Value* shifts = reshaped(graph, call.input(1), {axes.size()});
  return {ops::indexed(graph, input->shape(), [&](Reader& at, Index i) {
    for (size_t entry = 0; entry < axes.size(); ++entry) {
      const int64_t axis = checked_axis(axes[entry], input->rank());
      i[axis] = floor_mod(i[axis] - as_index(at(shifts, {entry})), input->shape()[axis]);
    }
    return at(input, i);
  })};
}

Results lower_reverse_sequence(const Call& call) {
  Value* input = call.input(0);
  return {reversed_sequences(call.graph(), input, call.input(1, 1, 1),
                             checked_axis(call.integer("seq_dim"), input->rank()),
                             checked_axis(call.integer("batch_dim", 0), input->rank()))};
}

/// How many of the ascending `bounds` along their last axis each value lies after, or also on.
Value* places_among(Graph& graph, Value* bounds, Value* values, bool counts_equal) {
  const auto passes = [&](Reader& at, const Index& i, const Index& k) {
    const Expr bound = at(bounds, joined({part(i, 0, bounds->rank() - 1), k}));
    const Expr value = at(values, i);
    return cast(DType::Int32, counts_equal ? !less(value, bound) : less(bound, value));
  };
  return ops::indexed_reduce(graph, values->shape(), Op::Add, {bounds->shape().back()}, passes);
}

Results lower_search(const Call& call) {
  require_one_type(call.inputs());
  Value* places = places_among(call.graph(), call.input(0, 2, 2), call.input(1, 2, 2), call.is("UpperBound"));
  return {converted(call.graph(), places, call.dtype("out_type", DType::Int32))};
}

Results lower_bucketize(const Call& call) {
  Graph& graph = call.graph();
  const std::vector<double> bounds = call.reals("boundaries");
  Value* values = call.input(0);
  if (!is_float(values->dtype())) values = converted(graph, values, DType::Float32);
  return {places_among(graph, graph.add_constant(tensor_of_reals(values->dtype(), {std::ssize(bounds)}, bounds)),
                       values, true)};
}

/// DenseBincount counts each row of a matrix on its own. What lies beyond the bins goes to a spare one.
Results lower_bincount(const Call& call) {
  Graph& graph = call.graph();
  const Shape& given = call.input(0)->shape();
  const bool has_rows = call.is("DenseBincount") && given.size() == 2;
  const Shape shape = has_rows ? given : Shape{1, product(given)};
  const Expr bins = count_of(call.site(), call.input(1));
  Value* weights = call.input(2);
  const DType dtype = weights->dtype();
  const bool is_binary = call.flag("binary_output");
  weights = is_binary || product(weights->shape()) == 0 ? ops::generate(graph, shape, Expr::integer(dtype, 1))
                                                        : reshaped(graph, weights, shape);
  Value* places = ops::map(
      graph, [&](const Expr& x) { return required(less_equal(0, x), min(as_index(x), bins)); },
      reshaped(graph, call.input(0), shape));
  Value* totals =
      ops::scatter(graph, zeros(graph, dtype, {shape[0], bins + 1}), places, weights, 1, is_binary ? Op::Max : Op::Add);
  return {reshaped(graph, section(graph, totals, 1, 0, bins), has_rows ? Shape{shape[0], bins} : Shape{bins})};
}

}  // namespace

std::vector<Operator> indexing_operators() {
  return {
      {"Bincount DenseBincount", lower_bincount},
      {"Bucketize", lower_bucketize},
      {"DynamicPartition", lower_partition},
      {"DynamicStitch ParallelDynamicStitch", lower_stitch},
      {"Gather GatherV2 ResourceGather", lower_gather},
      {"GatherNd ResourceGatherNd", lower_gather_nd},
      {"InTopK InTopKV2", lower_in_top_k},
      {"LowerBound UpperBound", lower_search},
      {"OneHot", lower_one_hot},
      {"ReverseSequence", lower_reverse_sequence},
      {"Roll", lower_roll},
      {"ScatterNd TensorScatterAdd TensorScatterSub", scattering(Op::Add)},
      {"SegmentMax UnsortedSegmentMax", by_segments(Op::Max)},
      {"SegmentMin UnsortedSegmentMin", by_segments(Op::Min)},
      {"SegmentProd UnsortedSegmentProd", by_segments(Op::Mul)},
      {"SegmentSum SegmentMean UnsortedSegmentSum", by_segments(Op::Add)},
      {"SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN", by_segments(Op::Add)},
      {"TensorScatterMax", scattering(Op::Max)},
      {"TensorScatterMin", scattering(Op::Min)},
      {"TensorScatterUpdate", scattering(std::nullopt)},
      {"TopK TopKV2", lower_top_k, "values indices"},
      {"Unique UniqueWithCounts", lower_unique, "y idx count"},
      {"Where", lower_where},
  };
}

}  // namespace eaves::tensorflow
