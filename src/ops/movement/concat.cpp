#include <cstring>

#include "base/elements.h"
#include "ops/checks.h"
#include "ops/movement.h"

namespace eaves::ops {
namespace {

Expr lines_up(const Shape& part, const Shape& whole, int64_t joined_axis) {
  if (part.size() != whole.size()) return Expr::boolean(false);
  Expr fits = Expr::boolean(true);
  for (int64_t axis = 0; axis < std::ssize(whole); ++axis)
    if (axis != joined_axis) fits = fits & agree(part[axis], whole[axis]);
  return fits;
}

/// By halves, since adding to a sum of symbols takes as long as that is.
Expr total_length(std::span<Value* const> parts, int64_t axis) {
  if (parts.size() == 1) return parts[0]->shape()[axis];
  return total_length(parts.first(parts.size() / 2), axis) + total_length(parts.subspan(parts.size() / 2), axis);
}

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1, SIZE_MAX);
  const int64_t axis = checked_axis(node);
  Shape shape = node.inputs[0]->shape();
  for (const Value* input : node.inputs) {
    if (!possibly(lines_up(input->shape(), shape, axis)))
      fail(ErrorKind::BadInput, "the shapes {} and {} cannot be joined along axis {}, since they differ elsewhere",
           to_string(shape), to_string(input->shape()), axis);
    for (size_t i = 0; i < shape.size(); ++i)
      if (input->shape()[i].is_constant()) shape[i] = input->shape()[i];
  }
  shape[axis] = total_length(node.inputs, axis);
  return {{common_dtype(node), shape}};
}

Expr assumption(const Node& node) {
  Expr fits = Expr::boolean(true);
  for (const Value* input : node.inputs) fits = fits & lines_up(input->shape(), node.output()->shape(), axis_of(node));
  return fits;
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const int64_t axis = axis_of(node);
  std::optional<Expr> later;
  Expr start = node.output()->shape()[axis];
  for (size_t operand = node.inputs.size(); operand-- > 0;) {
    const Expr& length = node.inputs[operand]->shape()[axis];
    start = start - length;
    Index inner = index;
    inner[axis] = index[axis] - start;
    const bool is_last = operand + 1 == node.inputs.size();
    const Expr after_start = operand == 0 ? Expr::boolean(true) : less_equal(0, inner[axis]);
    const Expr before_end = is_last ? Expr::boolean(true) : less(inner[axis], length);
    if (length == 0 || !possibly(after_start & before_end)) continue;
    const Expr loaded = operands.load(operand, inner, after_start & before_end);
    later = later ? select(before_end, loaded, *later) : loaded;
  }
  return later.value_or(Expr::integer(node.output()->dtype(), 0));
}

Index destination(const Node& node, size_t operand, const Index& index) {
  const int64_t axis = axis_of(node);
  Index result = index;
  for (size_t earlier = 0; earlier < operand; ++earlier)
    result[axis] = result[axis] + node.inputs[earlier]->shape()[axis];
  return result;
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  Tensor result(node.output()->dtype(), evaluate(node.output()->shape(), sizes));
  const auto rows =
      static_cast<size_t>(element_count({result.shape().begin(), result.shape().begin() + axis_of(node)}));
  std::byte* to = result.mutable_data();
  for (size_t row = 0; row < rows; ++row) {
    for (const Tensor& input : inputs) {
      const size_t bytes = input.byte_size() / rows;
      if (bytes != 0) std::memcpy(to, input.data() + row * bytes, bytes);
      to += bytes;
    }
  }
  return {result};
}

}  // namespace

const Primitive kConcat{.name = "concat",
                        .traits = Trait::Movement | Trait::KeepsAxes,
                        .infer = infer,
                        .assumption = assumption,
                        .element = element,
                        .evaluate = run,
                        .destination = destination};

Value* concat(Graph& graph, std::vector<Value*> inputs, int64_t axis) {
  return graph.add_node(kConcat, std::move(inputs), {{"axis", axis}})->output();
}

}  // namespace eaves::ops
