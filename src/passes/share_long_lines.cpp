// As they stand, an argmax gives each line to one thread, and a running sum to one block. A language model's choice of
// its next token is a single line of 50,000 elements, and so are the flags of a NonZero.
#include "passes/share_long_lines.h"

#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "passes/rewrite.h"

namespace eaves {
namespace {

using ops::Reader;
using ops::with_axis;

/// Two plain reductions: one finds the extremum, and one its place. NaN beats every number.
Value* search_in_two_steps(Graph& graph, const Node& node) {
  Value* input = node.inputs[0];
  const int64_t axis = ops::axis_of(node);
  const Expr length = input->shape()[axis];
  const bool last = node.attributes.get<int64_t>("last") != 0;
  Value* best = ops::reduce(graph, input, ops::reduction_of(node), {axis});
  const auto place = [&](Reader& at, const Index& i, const Index& k) {
    const Expr value = at(input, with_axis(i, axis, k[0]));
    return select(equal(value, at(best, i)) | !equal(value, value), k[0], last ? Expr(0) : length - 1);
  };
  return ops::indexed_reduce(graph, best->shape(), last ? Op::Max : Op::Min, {length}, place);
}

/// Running sums within pieces of the line, plus the running sum of the earlier pieces' totals.
Value* add_up_in_pieces(Graph& graph, const Node& node) {
  constexpr int64_t kPiece = 1024;
  Value* input = node.inputs[0];
  const int64_t axis = ops::axis_of(node);
  const auto in_piece = [](Index index, const Expr& position) {
    index.push_back(position);
    return index;
  };
  const Shape each_piece = with_axis(input->shape(), axis, ceil_div(input->shape()[axis], kPiece));

  Value* pieces = ops::indexed(graph, in_piece(each_piece, kPiece), [&](Reader& at, const Index& i) {
    return at.padded(input, with_axis({i.begin(), i.end() - 1}, axis, i[axis] * kPiece + i.back()));
  });
  Value* within = ops::cumulate(graph, pieces, Op::Add, input->rank());
  Value* previous_totals = ops::indexed(graph, each_piece, [&](Reader& at, const Index& i) {
    return at.padded(within, in_piece(with_axis(i, axis, i[axis] - 1), kPiece - 1));
  });
  Value* before = ops::cumulate(graph, previous_totals, Op::Add, axis);
  return ops::indexed(graph, input->shape(), [&](Reader& at, const Index& i) {
    const Index piece = with_axis(i, axis, floor_div(i[axis], kPiece));
    return at(before, piece) + at(within, in_piece(piece, floor_mod(i[axis], kPiece)));
  });
}

Value* shared(Graph& graph, const Node& node, const Bindings& sizes) {
  if (!node.is(ops::kArgReduce) && !node.is(ops::kCumulate)) return nullptr;
  const Value& input = *node.inputs[0];
  const int64_t length = evaluate(input.shape()[ops::axis_of(node)], sizes);
  const int64_t lines = evaluate(product(with_axis(input.shape(), ops::axis_of(node), 1)), sizes);
  if (node.is(ops::kArgReduce)) return length >= 256 && lines <= 1 << 15 ? search_in_two_steps(graph, node) : nullptr;

  const bool would_round_twice = is_float(input.dtype()) && bit_width(input.dtype()) < 32;
  const bool is_long = length >= 1 << 15 && lines <= 16;
  const bool adds = node.attributes.get<std::string>("combiner") == to_string(Op::Add);
  return is_long && adds && !would_round_twice ? add_up_in_pieces(graph, node) : nullptr;
}

}  // namespace

void share_long_lines(Graph& graph, const Bindings& sizes) {
  passes::rewrite(graph, [&](Graph& /*graph*/, const Node& node) { return shared(graph, node, sizes); });
}

}  // namespace eaves
