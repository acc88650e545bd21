#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "ops/movement.h"
#include "ops/quantization.h"
#include "ops/reduce.h"
#include "passes/pass_list.h"
#include "passes/quantization/sweeps.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

bool varies_along(const Tensor& tensor, int axis) {
  const Dims& shape = tensor.shape();
  const int64_t slice = byte_size(tensor.dtype(), element_count({shape.begin() + axis + 1, shape.end()}));
  const int64_t block = slice * shape[axis];
  for (const std::byte* at = tensor.data(); at < tensor.data() + tensor.byte_size(); at += block)
    if (std::memcmp(at, at + slice, block - slice) != 0) return true;
  return false;
}

}  // namespace

bool is_per_tensor(const Node& conversion) {
  return conversion.inputs[1]->rank() == 0 && conversion.inputs[2]->rank() == 0;
}

std::optional<double> number_of(const Value* value) {
  if (!value->constant || value->constant->element_count() != 1) return std::nullopt;
  return reals_of(*value->constant).front();
}

Value* add_number(Graph& graph, DType dtype, double number) {
  return graph.add_constant(tensor_of_reals(dtype, {}, {&number, 1}));
}

Value* compacted(Graph& graph, Value* value) {
  if (!value->constant && !is_constant(*value->producer)) return value;
  value = folded(graph, value);
  Shape shape = value->shape();
  for (int axis = 0; axis < value->rank(); ++axis)
    if (value->constant->element_count() > 0 && !varies_along(*value->constant, axis)) shape[axis] = 1;
  Value* cut = ops::slice(graph, value, Shape(shape.size()), Dims(shape.size(), 1), shape);
  return folded(graph, product(shape) == 1 ? ops::reshape(graph, cut, {}) : cut);
}

bool selects_elements(const Node& node) {
  if (node.is(ops::kPool)) return ops::Pooling::of(node).kind == ops::Pooling::Kind::Max;
  if (node.is(ops::kReduce)) return ops::reduction_of(node) == ops::Reduction::Max;
  if (node.is(ops::kPad)) return node.inputs.size() == 1 || number_of(node.inputs[1]) == 0;
  return node.has(Trait::Movement) && !node.is(ops::kBroadcast);
}

std::span<Value* const> selected_operands(const Node& node) {
  return std::span(node.inputs).first(node.is(ops::kConcat) || node.is(ops::kPad) ? node.inputs.size() : 1);
}

bool lower_quantization(Graph& graph, const LayerFilter& is_wanted) {
  const auto converts = [](const Node* node) { return node->is(ops::kQuantize) || node->is(ops::kDequantize); };
  if (std::ranges::none_of(graph.nodes(), converts)) return false;
  move_conversions(graph);
  choose_signs(graph);
  multiply_codes(graph, is_wanted);
  expand_conversions(graph);
  return true;
}

}  // namespace eaves::passes
