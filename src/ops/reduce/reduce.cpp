#include "ops/reduce/reduction.h"

namespace eaves::ops {
namespace {

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  TensorType type = node.inputs[0]->type;
  require(is_extremum(reduction_of(node)) || type.dtype != DType::Bool, "bool reduces only by min and max");
  int64_t previous = -1;
  for (const int64_t axis : axes_of(node)) {
    require(axis > previous && axis < type.rank(), "the axes {} to reduce must ascend, and be among the input's {}",
            to_string(axes_of(node)), type.rank());
    type.shape[axis] = 1;
    previous = axis;
  }
  return {type};
}

DType working_type(Reduction reduction, DType dtype) {
  if (is_extremum(reduction)) return dtype;
  // The mean of narrow integers fits their type even where their sum does not.
  if (reduction == Reduction::Mean && !is_float(dtype) && bit_width(dtype) < 64) return DType::Int64;
  return accumulator_of(dtype);
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const Value& input = *node.inputs[0];
  const Dims& axes = axes_of(node);
  const Reduction reduction = reduction_of(node);
  const DType working = working_type(reduction, input.dtype());
  Shape extents;
  for (const int64_t axis : axes) extents.push_back(input.shape()[axis]);
  const Expr combined = operands.reduce(combiner_of(reduction, working), extents, [&](const Index& k) {
    Index source = index;
    for (size_t i = 0; i < axes.size(); ++i) source[axes[i]] = k[i];
    return cast(working, operands.load(0, source));
  });
  return cast(input.dtype(), reduction == Reduction::Mean ? combined / cast(working, product(extents)) : combined);
}

}  // namespace

const Primitive kReduce{.name = "reduce",
                        .traits = Trait::Reduction | Trait::KeepsAxes,
                        .infer = infer,
                        .element = element,
                        .flops = reduction_flops};

Value* reduce(Graph& graph, Value* input, Reduction reduction, Dims axes) {
  return graph.add_node(kReduce, {input}, {kReduction.entry(reduction), {"axes", std::move(axes)}})->output();
}

Reduction reduction_of(const Node& reduce) { return kReduction.read(reduce); }

const Dims& axes_of(const Node& reduce) { return reduce.attributes.get<Dims>("axes"); }

}  // namespace eaves::ops
