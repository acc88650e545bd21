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

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& /*sizes*/) {
  const Tensor& updates = inputs[kUpdates];
  const std::optional<Op> combiner = combiner_of(node);
  const int64_t axis = axis_of(node);
  Tensor result = inputs[kInput].clone();
  const int64_t size = result.shape()[axis];
  Dims index(updates.shape().size());
  // An axis of size 1 broadcasts.
  const auto position_in = [&](const Tensor& tensor) {
    int64_t position = 0;
    for (size_t i = 0; i < index.size(); ++i) position = position * tensor.shape()[i] + index[i] % tensor.shape()[i];
    return position;
  };
  for (int64_t at = 0, count = updates.element_count(); at < count; ++at) {
    for (int64_t i = std::ssize(index), rest = at; i-- > 0; rest /= updates.shape()[i])
      index[i] = rest % updates.shape()[i];
    const int64_t target = read_scalar(inputs[kIndices], position_in(inputs[kIndices])).integer;
    require(-size <= target && target < size, "index {} is out of range for an axis of size {}", target, size);
    index[axis] = target < 0 ? target + size : target;
    const int64_t position = position_in(result);
    const Scalar update = read_scalar(updates, at);
    write_scalar(result, position,
                 combiner ? apply(*combiner, result.dtype(), read_scalar(result, position), update) : update);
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
