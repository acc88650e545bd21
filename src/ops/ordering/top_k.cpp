#include <numeric>

#include "ops/checks.h"
#include "ops/host/lines.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace eaves::ops {
namespace {

bool wants_largest(const Node& node) { return node.attributes.get<int64_t>("largest") != 0; }

const Expr& count_of(const Node& node) { return node.attributes.get<Expr>("count"); }

Expr assumption(const Node& node) { return less_equal(count_of(node), node.inputs[0]->shape()[axis_of(node)]); }

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const int64_t axis = checked_axis(node);
  wants_largest(node);  // Refuses a node without the flag.
  require(possibly(assumption(node)), "axis {} of {} has fewer than {} elements to pick", axis,
          to_string(node.inputs[0]->shape()), to_string(count_of(node)));
  return {{DType::Int64, with_axis(node.inputs[0]->shape(), axis, count_of(node))}};
}

Expr is_below(const Expr& a, const Expr& b) {
  return is_float(a.dtype()) ? less(a, b) | (equal(a, a) & !equal(b, b)) : less(a, b);
}

/// An element's place is the number of those that come before it. Each place then looks for its element.
std::vector<Value*> decompose(Graph& graph, const Node& node) {
  Value* input = node.inputs[0];
  const int64_t axis = axis_of(node);
  const Shape line = {input->shape()[axis]};
  const auto beats = [&](const Expr& a, const Expr& b) {
    return wants_largest(node) ? is_below(b, a) : is_below(a, b);
  };
  Value* places = indexed_reduce(graph, input->shape(), Op::Add, line, [&](Reader& at, const Index& i, const Index& k) {
    const Expr own = at(input, i);
    const Expr other = at(input, with_axis(i, axis, k[0]));
    return cast(DType::Int32, select(less(k[0], i[axis]), !beats(own, other), beats(other, own)));
  });
  return {indexed_reduce(graph, node.output()->shape(), Op::Add, line, [&](Reader& at, const Index& i, const Index& k) {
    const Expr place = cast(DType::Int64, at(places, with_axis(i, axis, k[0])));
    return required(assumption(node), select(equal(place, i[axis]), k[0], 0));
  })};
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  const Tensor& input = inputs[0];
  Tensor result(DType::Int64, evaluate(node.output()->shape(), sizes));
  const Lines from = Lines::of(input.shape(), axis_of(node));
  const Lines to = Lines::of(result.shape(), axis_of(node));
  std::vector<Scalar> values(from.length);
  std::vector<int64_t> order(from.length);
  const auto comes_first = [&, largest = wants_largest(node)](int64_t a, int64_t b) {
    if (sorts_below(input.dtype(), values[a], values[b])) return !largest;
    return sorts_below(input.dtype(), values[b], values[a]) ? largest : a < b;
  };
  for (int64_t line = 0; line < from.count; ++line) {
    for (int64_t k = 0; k < from.length; ++k) values[k] = read_scalar(input, from.at(line, k));
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + to.length, order.end(), comes_first);
    for (int64_t k = 0; k < to.length; ++k) result.mutable_data<int64_t>()[to.at(line, k)] = order[k];
  }
  return {result};
}

}  // namespace

const Primitive kTopK{
    .name = "top_k", .infer = infer, .assumption = assumption, .decompose = decompose, .evaluate = run};

Value* top_k(Graph& graph, Value* input, int64_t axis, const Expr& count, bool largest) {
  return graph.add_node(kTopK, {input}, {{"axis", axis}, {"count", count}, {"largest", int64_t{largest}}})->output();
}

}  // namespace eaves::ops
