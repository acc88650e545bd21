// The parts of lower_quantization(), in their order.
#pragma once

#include "passes/passes.h"

namespace eaves::passes {

/// Lets maximum pools and movement work on codes, and cancels the conversions that meet.
void move_conversions(Graph& graph);

/// Makes codes signed or unsigned, whichever gives them the zero point 0.
void choose_signs(Graph& graph);

/// Turns each layer whose input and constant weights are dequantised into an 8-bit layer, a scale and a shift.
void multiply_codes(Graph& graph, const LayerFilter& is_wanted);

/// Spells the conversions that remain as arithmetic, with as little of it as can be.
void expand_conversions(Graph& graph);

// What they share.

/// Whether a conversion has one scale and one zero point for all elements.
bool is_per_tensor(const Node& conversion);
/// The value of a constant that has one element.
std::optional<double> number_of(const Value* value);
Value* add_number(Graph& graph, DType dtype, double number);
/// `value` as a constant if its operands are, cut to size 1 along each axis along which it does not vary.
Value* compacted(Graph& graph, Value* value);

/// Whether the result of a node is made of elements of its operands, which a rising function would choose alike.
bool selects_elements(const Node& node);
/// Those of its operands that the elements come from.
std::span<Value* const> selected_operands(const Node& node);

}  // namespace eaves::passes
