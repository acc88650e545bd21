#include <algorithm>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/permutation.h"
#include "ops/quantization.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// Padding of the spatial axes with a constant, in front of a window.
struct Margin {
  const Node* pad;
  const Node* transpose;  ///< Between the two, or null. A channels-last graph pads its input before transposing it.
  Shape before;
  Shape after;
  Expr fill;
};

bool is_zero(const Expr& constant) { return always(equal(constant, Expr::integer(constant.dtype(), 0))); }

bool is_never_negative(const Expr& expr) {
  if (expr.op() == Op::Max) return std::ranges::any_of(expr->operands, is_never_negative);
  if (expr.op() == Op::Min) return std::ranges::all_of(expr->operands, is_never_negative);
  return always(less_equal(Expr::integer(expr.dtype(), 0), expr));
}

std::optional<Margin> margin_before(const Node& node) {
  const Node* transpose = produced_by(node.inputs[0], ops::kTranspose);
  const Node* pad = produced_by(transpose != nullptr ? transpose->inputs[0] : node.inputs[0], ops::kPad);
  if (pad == nullptr) return std::nullopt;
  ops::Padding padding = ops::Padding::of(*pad);
  if (padding.mode != ops::PadMode::Constant || !pad->inputs[1]->constant) return std::nullopt;
  for (Shape* amounts : {&padding.before, &padding.after}) {
    if (transpose != nullptr) *amounts = ops::permuted(*amounts, ops::permutation_of(*transpose));
    if ((*amounts)[0] != 0 || (*amounts)[1] != 0 || !std::ranges::all_of(*amounts, is_never_negative))
      return std::nullopt;
    amounts->erase(amounts->begin(), amounts->begin() + 2);
  }
  return Margin{pad, transpose, padding.before, padding.after, Expr::element_of(*pad->inputs[1]->constant, 0)};
}

/// `amounts` may be empty, which means zeros.
Shape widened(Shape amounts, const Shape& margin) {
  amounts.resize(margin.size());
  for (size_t axis = 0; axis < margin.size(); ++axis) amounts[axis] = amounts[axis] + margin[axis];
  return amounts;
}

/// A maximum ignores padding. That makes no difference if the fill could never win: it is the lowest value, or it is
/// zero and each window also holds an element that is not negative, as after a ReLU.
bool fill_never_wins(const Margin& margin, const ops::Window& window) {
  if (margin.fill == identity_of(Op::Max, margin.fill.dtype())) return true;
  const Value* input = margin.pad->inputs[0];
  const Node* activation = produced_by(input, ops::kElementwise);
  if (!is_zero(margin.fill) || activation == nullptr || !is_never_negative(ops::function_of(*activation))) return false;
  const Shape shape = margin.transpose != nullptr
                          ? ops::permuted(input->shape(), ops::permutation_of(*margin.transpose))
                          : input->shape();
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const Expr widest = max(window.pads_before[axis], window.pads_after[axis]);
    if (window.dilations[axis] != 1 || !always(less(widest, window.size[axis]) & less(0, shape[axis + 2])))
      return false;
  }
  return true;
}

Value* fold(Graph& graph, const Node& node) {
  const auto margin = node.is(ops::kConv) || node.is(ops::kPool) ? margin_before(node) : std::nullopt;
  if (!margin) return nullptr;
  ops::Window window = ops::Window::of(node);
  window.pads_before = widened(window.pads_before, margin->before);
  window.pads_after = widened(window.pads_after, margin->after);
  const bool is_max = node.is(ops::kPool) && ops::Pooling::of(node).kind == ops::Pooling::Kind::Max;
  if (is_max ? !fill_never_wins(*margin, window) : !is_zero(margin->fill)) return nullptr;

  Value* input = margin->pad->inputs[0];
  if (margin->transpose != nullptr) {
    graph.set_origin(margin->transpose->sources);
    input = with_inputs(graph, *margin->transpose, {input});
  }
  absorb(graph, *margin->pad, node);
  if (ops::is_eight_bit(node)) return ops::eight_bit_conv(graph, input, node.inputs[1], window, ops::groups_of(node));
  if (node.is(ops::kConv))
    return ops::conv(graph, input, node.inputs[1], node.inputs.size() > 2 ? node.inputs[2] : nullptr, window,
                     ops::groups_of(node));
  ops::Pooling pooling = ops::Pooling::of(node);
  if (!is_max) {
    pooling.counted_before = widened(pooling.counted_before, margin->before);
    pooling.counted_after = widened(pooling.counted_after, margin->after);
  }
  return ops::pool(graph, input, window, pooling);
}

}  // namespace

bool fold_padding(Graph& graph) { return rewrite(graph, fold); }

}  // namespace eaves::passes
