#include <algorithm>

#include "ops/movement.h"
#include "ops/quantization.h"
#include "passes/quantization/sweeps.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

bool are_equal(const Value* a, const Value* b) {
  return a == b || (a->dtype() == b->dtype() && number_of(a) && number_of(a) == number_of(b));
}

bool use_the_same_codes(const Node& a, const Node& b) {
  return are_equal(a.inputs[1], b.inputs[1]) && are_equal(a.inputs[2], b.inputs[2]);
}

/// Whether the node does the same to the codes as to the numbers that they stand for.
bool commutes(const Node& node, const Node& conversion) {
  return selects_elements(node) && is_per_tensor(conversion) &&
         (node.has(Trait::Movement) || number_of(conversion.inputs[1]) > 0);
}

bool is_fill(const Node& node, size_t operand) { return node.is(ops::kPad) && operand == 1; }

/// The scales of weights, which may differ by channel, go through a view with them.
Value* sink_below_view(Graph& graph, const Node& view, const Node& dequantize) {
  std::vector<Value*> operands;
  for (Value* operand : dequantize.inputs) {
    const bool is_codes = operands.empty();
    if (!is_codes && operand->rank() == 0) {
      operands.push_back(operand);
      continue;
    }
    Value* whole = ops::broadcast(graph, operand, dequantize.output()->shape());
    Value* viewed = folded(graph, with_inputs(graph, view, {whole}));
    operands.push_back(is_codes ? viewed : compacted(graph, viewed));
  }
  return with_inputs(graph, dequantize, operands);
}

Value* sink(Graph& graph, const Node& node) {
  const Node* dequantize = node.inputs.empty() ? nullptr : produced_by(node.inputs[0], ops::kDequantize);
  if (dequantize == nullptr) return nullptr;
  if (node.has(Trait::View) && selects_elements(node) && is_constant(*dequantize) &&
      static_dims(node.output()->shape()))
    return sink_below_view(graph, node, *dequantize);
  if (!commutes(node, *dequantize)) return nullptr;

  std::vector<Value*> operands = node.inputs;
  for (size_t i = 0; i < selected_operands(node).size(); ++i) {
    const Node* other = produced_by(operands[i], ops::kDequantize);
    if (!is_fill(node, i) && (other == nullptr || !use_the_same_codes(*other, *dequantize))) return nullptr;
    operands[i] = is_fill(node, i) ? dequantize->inputs[2] : other->inputs[0];
  }
  Value* codes = with_inputs(graph, node, operands);
  graph.set_origin(dequantize->sources);
  return with_inputs(graph, *dequantize, {codes, dequantize->inputs[1], dequantize->inputs[2]});
}

/// The codes that `quantize` would give for `reals`, found as early as nothing else needs those. Whatever computes
/// them then stores 8 bits.
Value* quantized_early(Graph& graph, const Node& quantize, Value* reals) {
  const Node* node = reals->producer;
  if (node != nullptr && node->is(ops::kDequantize) && use_the_same_codes(*node, quantize)) return node->inputs[0];
  // A slice or a gather may need few of its operand's elements.
  if (node == nullptr || !has_one_use(graph, reals) || !commutes(*node, quantize) || node->is(ops::kSlice) ||
      node->is(ops::kGather)) {
    graph.set_origin(quantize.sources);
    return with_inputs(graph, quantize, {reals, quantize.inputs[1], quantize.inputs[2]});
  }
  std::vector<Value*> operands = node->inputs;
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i] = is_fill(*node, i) ? quantize.inputs[2] : quantized_early(graph, quantize, operands[i]);
  graph.set_origin(node->sources);
  return with_inputs(graph, *node, operands);
}

Value* move(Graph& graph, const Node& node) {
  return node.is(ops::kQuantize) ? quantized_early(graph, node, node.inputs[0]) : sink(graph, node);
}

/// Codes of the other sign, each 128 more or less.
class Flips {
 public:
  explicit Flips(Graph& graph) : graph_(graph) {}

  /// Null unless they come at no cost, from conversions that can make those just as well.
  Value* of(Value* codes) {
    if (const auto known = flipped_.find(codes); known != flipped_.end()) return known->second;
    return flipped_[codes] = flip(codes);
  }

 private:
  Value* flip(Value* codes) {
    if (const std::optional<double> code = codes->rank() == 0 ? number_of(codes) : std::nullopt)
      return is_signed(codes->dtype()) ? add_number(graph_, DType::UInt8, *code + 128)
                                       : add_number(graph_, DType::Int8, *code - 128);
    const Node* node = codes->producer;
    if (node == nullptr || graph_.is_output(codes) || !(node->is(ops::kQuantize) || selects_elements(*node)))
      return nullptr;
    std::vector<Value*> operands = node->inputs;
    const std::span holding_codes = node->is(ops::kQuantize)
                                        ? std::span(operands).last(1)
                                        : std::span(operands).first(selected_operands(*node).size());
    for (Value*& operand : holding_codes) {
      operand = of(operand);
      if (operand == nullptr) return nullptr;
    }
    graph_.set_origin(node->sources);
    return with_inputs(graph_, *node, operands);
  }

  Graph& graph_;
  std::unordered_map<const Value*, Value*> flipped_;
};

/// Where neither type has the zero point 0, processors prefer the unsigned one.
bool has_wrong_sign(const Value* zero) {
  const double code = zero->rank() == 0 ? number_of(zero).value_or(0) : 0;
  return zero->dtype() == DType::Int8 ? code != 0 : zero->dtype() == DType::UInt8 && code == 128;
}

}  // namespace

void move_conversions(Graph& graph) { rewrite(graph, move); }

void choose_signs(Graph& graph) {
  Flips flips(graph);
  rewrite(graph, [&](Graph& /*graph*/, const Node& node) -> Value* {
    if (!node.is(ops::kDequantize) || !has_wrong_sign(node.inputs[2])) return nullptr;
    Value* codes = flips.of(node.inputs[0]);
    if (codes == nullptr) return nullptr;
    graph.set_origin(node.sources);
    return with_inputs(graph, node, {codes, node.inputs[1], flips.of(node.inputs[2])});
  });
}

}  // namespace eaves::passes
