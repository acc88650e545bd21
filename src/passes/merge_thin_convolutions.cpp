#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/window.h"
#include "passes/layers.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// With so few input channels, the tensor between the two costs more than the added arithmetic.
constexpr int64_t kMostChannels = 4;

/// `mixing` is [out channels, the thin convolution's out channels].
Value* merged_weights(Graph& graph, const Node& thin, Value* mixing) {
  const int64_t groups = ops::groups_of(thin);
  Shape shape = thin.inputs[1]->shape();
  const Expr filters = mixing->shape()[0];
  const Expr per_group = floor_div(shape[0], groups);
  Value* left = ops::transpose(graph, ops::reshape(graph, mixing, {filters, groups, per_group}), {1, 0, 2});
  Value* right = ops::reshape(graph, thin.inputs[1], {groups, per_group, product(std::span(shape).subspan(1))});
  shape[0] = filters;
  shape[1] = shape[1] * groups;
  return folded(graph, ops::reshape(graph, ops::transpose(graph, ops::matmul(graph, left, right), {1, 0, 2}), shape));
}

Value* merge(Graph& graph, const Node& node) {
  const Node* thin = node.is(ops::kConv) ? produced_by(node.inputs[0], ops::kConv) : nullptr;
  if (thin == nullptr || !always(less_equal(thin->inputs[0]->shape()[1], kMostChannels)) || !is_pointwise(node) ||
      !has_one_use(graph, thin->output()) || !has_constant_weights(*thin) || !has_constant_weights(node) ||
      thin->inputs[0]->dtype() != DType::Float32)
    return nullptr;

  absorb(graph, *thin, node);
  const Shape& shape = node.inputs[1]->shape();
  Value* mixing = ops::reshape(graph, node.inputs[1], {shape[0], shape[1]});
  Value* bias = node.inputs.size() > 2 ? node.inputs[2] : nullptr;
  if (thin->inputs.size() > 2) {
    Value* row = ops::reshape(graph, thin->inputs[2], {1, shape[1]});
    bias = ops::reshape(graph, ops::matmul(graph, row, mixing, bias, true), {shape[0]});
  }
  return ops::conv(graph, thin->inputs[0], merged_weights(graph, *thin, mixing), bias, ops::Window::of(*thin), 1);
}

}  // namespace

bool merge_thin_convolutions(Graph& graph) { return rewrite(graph, merge); }

}  // namespace eaves::passes
