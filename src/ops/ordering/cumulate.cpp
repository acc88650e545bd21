#include "ops/checks.h"
#include "ops/host/lines.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace eaves::ops {
namespace {

Op combiner_of(const Node& node) {
  return choice_attribute(node, "combiner", std::array{to_string(Op::Add), to_string(Op::Mul)}) == 0 ? Op::Add
                                                                                                     : Op::Mul;
}

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  checked_axis(node);
  combiner_of(node);  // Refuses any other.
  return {node.inputs[0]->type};
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const int64_t axis = axis_of(node);
  const DType dtype = node.output()->dtype();
  return cast(dtype, operands.reduce(combiner_of(node), {node.output()->shape()[axis]}, [&](const Index& k) {
    const Expr term = cast(accumulator_of(dtype), operands.load(0, with_axis(index, axis, k[0])));
    return select(less_equal(k[0], index[axis]), term, identity_of(combiner_of(node), term.dtype()));
  }));
}

/// Visits the elements in the order in which they lie. `step` gets an element's position and its line's total so far,
/// or null at the line's start, and returns the new total.
template <class Total, class Step>
void scan(const Lines& lines, const Step& step) {
  std::vector<Total> totals(lines.stride);
  for (int64_t at = 0; at < lines.count * lines.length;) {
    for (Total& total : totals) total = step(at++, nullptr);
    for (int64_t k = 1; k < lines.length; ++k)
      for (Total& total : totals) total = step(at++, &total);
  }
}

template <class Element, class Total>
void add_up(const Lines& lines, const Element* terms, Element* sums) {
  scan<Total>(lines, [&](int64_t at, const Total* before) {
    const Total total = before != nullptr ? *before + static_cast<Total>(terms[at]) : static_cast<Total>(terms[at]);
    sums[at] = static_cast<Element>(total);
    return total;
  });
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& /*sizes*/) {
  const Tensor input = inputs[0].aligned();
  const Op combiner = combiner_of(node);
  const DType working = is_float(input.dtype()) ? DType::Float64 : input.dtype();
  const Lines lines = Lines::of(input.shape(), axis_of(node));
  Tensor result(input.dtype(), input.shape());
  if (result.element_count() == 0) return {result};
  if (combiner == Op::Add && input.dtype() == DType::Float32) {
    add_up<float, double>(lines, input.data<float>(), result.mutable_data<float>());
  } else if (combiner == Op::Add && input.dtype() == DType::Int64) {
    add_up<int64_t, uint64_t>(lines, input.data<int64_t>(), result.mutable_data<int64_t>());
  } else {
    scan<Scalar>(lines, [&](int64_t at, const Scalar* before) {
      const Scalar term = read_scalar(input, at);
      const Scalar total = before != nullptr ? apply(combiner, working, *before, term) : term;
      write_scalar(result, at, total);
      return total;
    });
  }
  return {result};
}

Expr flops(const Node& node) { return product(node.output()->shape()); }

}  // namespace

const Primitive kCumulate{.name = "cumulate",
                          .traits = Trait::Reduction,
                          .infer = infer,
                          .element = element,
                          .evaluate = run,
                          .flops = flops};

Value* cumulate(Graph& graph, Value* input, Op combiner, int64_t axis) {
  return graph.add_node(kCumulate, {input}, {{"combiner", std::string(to_string(combiner))}, {"axis", axis}})->output();
}

}  // namespace eaves::ops
