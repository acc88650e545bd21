#include "ops/checks.h"
#include "ops/host/strided.h"
#include "ops/movement.h"

namespace eaves::ops {
namespace {

Expr stays_inside(const Slicing& slicing, size_t axis, const Expr& extent) {
  Expr lowest = slicing.starts[axis];
  Expr highest = lowest + (slicing.sizes[axis] - 1) * slicing.steps[axis];
  if (slicing.steps[axis] < 0) std::swap(lowest, highest);
  return equal(slicing.sizes[axis], 0) | (less_equal(0, lowest) & less(highest, extent));
}

Expr assumption(const Node& node) {
  const Slicing slicing = Slicing::of(node);
  const Shape& shape = node.inputs[0]->shape();
  Expr inside = Expr::boolean(true);
  for (size_t axis = 0; axis < shape.size(); ++axis) inside = inside & stays_inside(slicing, axis, shape[axis]);
  return inside;
}

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const Slicing slicing = Slicing::of(node);
  const Shape& shape = node.inputs[0]->shape();
  expect_entries(node, "starts", slicing.starts.size(), shape.size());
  expect_entries(node, "steps", slicing.steps.size(), shape.size());
  expect_entries(node, "sizes", slicing.sizes.size(), shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t step = slicing.steps[axis];
    require(step != 0 && step >= -kMaxSize && step <= kMaxSize, "a slice cannot step by {}", step);
    if (!possibly(stays_inside(slicing, axis, shape[axis])))
      fail(ErrorKind::BadInput, "a slice of {} elements from {}, {} apart, leaves axis {} of the shape {}",
           to_string(slicing.sizes[axis]), to_string(slicing.starts[axis]), step, axis, to_string(shape));
  }
  return {{node.inputs[0]->dtype(), slicing.sizes}};
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const Slicing slicing = Slicing::of(node);
  Index source = slicing.starts;
  for (size_t axis = 0; axis < index.size(); ++axis) source[axis] = source[axis] + index[axis] * slicing.steps[axis];
  return operands.load(0, source);
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  const Slicing slicing = Slicing::of(node);
  const Dims shape = evaluate(slicing.sizes, sizes);
  Dims strides = dense_strides(inputs[0].shape());
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    offset += evaluate(slicing.starts[axis], sizes) * strides[axis];
    strides[axis] *= shape[axis] > 1 ? slicing.steps[axis] : 0;
  }
  return {Strided(inputs[0], shape, strides, offset).gathered()};
}

}  // namespace

const Primitive kSlice{.name = "slice",
                       .traits = Trait::Movement | Trait::View | Trait::KeepsAxes,
                       .infer = infer,
                       .assumption = assumption,
                       .element = element,
                       .evaluate = run};

Value* slice(Graph& graph, Value* input, Shape starts, Dims steps, Shape sizes) {
  for (int64_t& step : steps) step = std::clamp(step, -kMaxSize, kMaxSize);  // A longer step also takes one element.
  Attributes attributes{{"starts", std::move(starts)}, {"steps", std::move(steps)}, {"sizes", std::move(sizes)}};
  return graph.add_node(kSlice, {input}, std::move(attributes))->output();
}

Slicing Slicing::of(const Node& slice) {
  return {sizes_attribute(slice, "starts"), slice.attributes.get<Dims>("steps"), sizes_attribute(slice, "sizes")};
}

}  // namespace eaves::ops
