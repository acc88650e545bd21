#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/host/lines.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace eaves::ops {
namespace {

enum Operand : uint8_t { kInput, kIndices, kUpdates };

std::optional<Op> combiner_of(const Node& node) {
  static constexpr auto kNames = std::to_array<std::string_view>({"none", "add", "mul", "min", "max"});
  return parse_op(kNames.at(choice_attribute(node, "combiner", kNames)));
}

Expr assumption(const Node& node) {
  const Shape& updates = node.inputs[kUpdates]->shape();
  Expr fits = broadcasts_to(node.inputs[kIndices]->shape(), updates);
  for (int64_t axis = 0; axis < std::ssize(updates); ++axis)
    if (axis != axis_of(node)) fits = fits & less_equal(updates[axis], node.inputs[kInput]->shape()[axis]);
  return fits;
}

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 3);
  checked_axis(node);
  combiner_of(node);  // Refuses an unknown one.
  const TensorType& input = node.inputs[kInput]->type;
  const TensorType& indices = node.inputs[kIndices]->type;
  const TensorType& updates = node.inputs[kUpdates]->type;
  require(!is_float(indices.dtype) && indices.dtype != DType::Bool, "indices must be integers, not {}",
          to_string(indices.dtype));
  require(updates.dtype == input.dtype && updates.rank() == input.rank() && indices.rank() == input.rank() &&
              possibly(assumption(node)),
          "updates {} at indices {} do not fit into {}", to_string(updates), to_string(indices), to_string(input));
  return {input};
}

/// Each element looks through the updates of its line.
Expr element(const Node& node, const Index& index, Operands& operands) {
  const int64_t axis = axis_of(node);
  const Shape& updates = node.inputs[kUpdates]->shape();
  const Shape& shape = node.output()->shape();
  Expr has_updates = Expr::boolean(true);
  for (int64_t other = 0; other < std::ssize(shape); ++other)
    if (other != axis && updates[other] != shape[other]) has_updates = has_updates & less(index[other], updates[other]);

  const auto lands_here = [&](const Expr& k) {
    const Index source = broadcast_index(with_axis(index, axis, k), node.inputs[kIndices]->shape(), updates);
    const Expr target = from_either_end(operands.load(kIndices, source, has_updates), shape[axis]);
    return operands.checked(in_bounds(target, shape[axis]) | !has_updates, equal(target, index[axis]) & has_updates);
  };
  const Expr old = operands.load(kInput, index);
  const std::optional<Op> combiner = combiner_of(node);
  if (!combiner) {
    const Expr last =
        operands.reduce(Op::Max, {updates[axis]}, [&](const Index& k) { return select(lands_here(k[0]), k[0], -1); });
    return select(less(last, 0), old, operands.load(kUpdates, with_axis(index, axis, last), less_equal(0, last)));
  }
  const DType working = accumulator_of(old.dtype());
  const Expr combined = operands.reduce(*combiner, {updates[axis]}, [&](const Index& k) {
    const Expr update = cast(working, operands.load(kUpdates, with_axis(index, axis, k[0]), has_updates));
    return select(lands_here(k[0]), update, identity_of(*combiner, working));
  });
  return cast(old.dtype(), binary(*combiner, cast(working, old), combined));
}

/// Row-major, but 0 for an axis of size 1, which so broadcasts.
Dims steps_through(const Dims& shape) {
  Dims steps(shape.size());
  for (int64_t axis = std::ssize(shape), step = 1; axis-- > 0; step *= shape[axis])
    steps[axis] = shape[axis] == 1 ? 0 : step;
  return steps;
}

/// Calls `land` with the position of each update in turn, and with that of the result's element that it is for.
template <class Land>
void for_each_update(std::span<const Tensor> inputs, int64_t axis, const Land& land) {
  const Dims& shape = inputs[kUpdates].shape();
  const int64_t size = inputs[kInput].shape()[axis];
  const std::vector<int64_t> targets = integers_of(inputs[kIndices]);
  const Dims target_steps = steps_through(inputs[kIndices].shape());
  Dims line_steps = steps_through(inputs[kInput].shape());
  const int64_t pitch = std::exchange(line_steps[axis], 0);

  Dims index(shape.size());
  for (int64_t at = 0, count = element_count(shape), target_at = 0, line = 0; at < count; ++at) {
    const int64_t target = targets[target_at];
    require(-size <= target && target < size, "index {} is out of range for an axis of size {}", target, size);
    land(at, line + (target < 0 ? target + size : target) * pitch);
    for (size_t i = index.size(); i-- > 0;) {
      const int64_t move = index[i] + 1 < shape[i] ? 1 : -index[i];
      index[i] += move;
      target_at += move * target_steps[i];
      line += move * line_steps[i];
      if (move == 1) break;
    }
  }
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& /*sizes*/) {
  const Tensor updates = inputs[kUpdates].aligned();
  const std::optional<Op> combiner = combiner_of(node);
  Tensor result = inputs[kInput].clone();
  if (result.dtype() == DType::Float32 && combiner.value_or(Op::Add) == Op::Add) {
    const auto* const from = updates.data<float>();
    auto* const to = result.mutable_data<float>();
    for_each_update(inputs, axis_of(node),
                    [&](int64_t at, int64_t place) { to[place] = combiner ? to[place] + from[at] : from[at]; });
  } else {
    for_each_update(inputs, axis_of(node), [&](int64_t at, int64_t place) {
      const Scalar update = read_scalar(updates, at);
      write_scalar(result, place,
                   combiner ? apply(*combiner, result.dtype(), read_scalar(result, place), update) : update);
    });
  }
  return {result};
}

}  // namespace

const Primitive kScatter{.name = "scatter",
                         .traits = Trait::Reduction,
                         .infer = infer,
                         .assumption = assumption,
                         .element = element,
                         .evaluate = run};

Value* scatter(Graph& graph, Value* input, Value* indices, Value* updates, int64_t axis, std::optional<Op> combiner) {
  Attributes attributes{{"axis", axis}, {"combiner", std::string(combiner ? to_string(*combiner) : "none")}};
  return graph.add_node(kScatter, {input, indices, updates}, std::move(attributes))->output();
}

}  // namespace eaves::ops
