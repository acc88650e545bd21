#include "ops/checks.h"
#include "ops/movement.h"

namespace eaves::ops {
namespace {

constexpr EnumAttribute<PadMode, 4> kMode{"mode", {"constant", "reflect", "edge", "wrap"}};

/// How many elements of an axis survive cropping. Only these are repeated.
Expr kept_length(const Padding& padding, size_t axis, const Expr& extent) {
  return extent + min(padding.before[axis], 0) + min(padding.after[axis], 0);
}

Expr assumption(const Node& node) {
  const Padding padding = Padding::of(node);
  const Shape& shape = node.inputs[0]->shape();
  Expr can_repeat = Expr::boolean(true);
  for (size_t axis = 0; padding.mode != PadMode::Constant && axis < shape.size(); ++axis) {
    const Expr only_crops = less_equal(padding.before[axis], 0) & less_equal(padding.after[axis], 0);
    can_repeat = can_repeat & (only_crops | less(0, kept_length(padding, axis, shape[axis])));
  }
  return can_repeat;
}

std::vector<TensorType> infer(const Node& node) {
  const Padding padding = Padding::of(node);
  expect_operands(node, padding.mode == PadMode::Constant ? 2 : 1);
  require(padding.mode != PadMode::Constant || node.inputs[1]->rank() == 0, "the value to pad with must be a scalar");
  Shape shape = node.inputs[0]->shape();
  expect_entries(node, "before", padding.before.size(), shape.size());
  expect_entries(node, "after", padding.after.size(), shape.size());
  require(possibly(assumption(node)), "padding cannot repeat the elements of an axis that has none");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = padding.before[axis] + shape[axis] + padding.after[axis];
    require(possibly(less_equal(0, shape[axis])), "negative padding crops more than axis {} holds", axis);
  }
  return {{common_dtype(node), shape}};
}

Expr fold_inside(PadMode mode, const Expr& position, const Expr& length) {
  if (mode == PadMode::Edge) return clamp(position, 0, length - 1);
  if (mode == PadMode::Wrap) return floor_mod(position, length);
  const Expr period = max(length * 2 - 2, 1);
  const Expr phase = floor_mod(position, period);
  return min(phase, period - phase);
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const Padding padding = Padding::of(node);
  const Shape& shape = node.inputs[0]->shape();
  Index source(index.size());
  Expr inside = Expr::boolean(true);
  for (size_t axis = 0; axis < index.size(); ++axis) {
    source[axis] = index[axis] - padding.before[axis];
    const bool grows_before = possibly(less(0, padding.before[axis]));
    const bool grows_after = possibly(less(0, padding.after[axis]));
    if (padding.mode == PadMode::Constant) {
      if (grows_before) inside = inside & less_equal(0, source[axis]);
      if (grows_after) inside = inside & less(source[axis], shape[axis]);
    } else if (grows_before || grows_after) {
      const Expr first = max(-padding.before[axis], 0);
      source[axis] = first + fold_inside(padding.mode, source[axis] - first, kept_length(padding, axis, shape[axis]));
    }
  }
  const Expr loaded = operands.load(0, source, inside);
  return always(inside) ? loaded : select(inside, loaded, operands.load(1, {}));
}

}  // namespace

const Primitive kPad{.name = "pad",
                     .traits = Trait::Movement | Trait::KeepsAxes,
                     .infer = infer,
                     .assumption = assumption,
                     .element = element};

Value* pad(Graph& graph, Value* input, Shape before, Shape after, PadMode mode, Value* fill) {
  std::vector<Value*> inputs{input};
  if (fill != nullptr) inputs.push_back(fill);
  Attributes attributes{{"before", std::move(before)}, {"after", std::move(after)}, kMode.entry(mode)};
  return graph.add_node(kPad, std::move(inputs), std::move(attributes))->output();
}

Padding Padding::of(const Node& pad) {
  return {sizes_attribute(pad, "before"), sizes_attribute(pad, "after"), kMode.read(pad)};
}

}  // namespace eaves::ops
