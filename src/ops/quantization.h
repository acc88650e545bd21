// Real numbers as 8-bit codes, and the layers that multiply those.
#pragma once

#include "ops/window.h"

namespace eaves::ops {

/// Both take a tensor, a scale and a zero point, which broadcast as in NumPy. A code q stands for (q - zero) * scale.
/// Folding preserves them, until lower_quantization() turns them into 8-bit layers and plain arithmetic.
extern const Primitive kQuantize, kDequantize;

enum class Ties { Even, Up };

/// Whether it is Int8, UInt8 or Float8E4M3FN.
bool is_code(DType dtype);

/// The nearest codes to float32 `reals`, of the type of `zero`. They saturate.
Value* quantize(Graph& graph, Value* reals, Value* scale, Value* zero, Ties ties = Ties::Even);
/// The result has the type of `scale`, which is a float or Int32.
Value* dequantize(Graph& graph, Value* codes, Value* scale, Value* zero);

/// What either primitive makes of an element of each of its three operands.
Expr convert(const Node& conversion, const Expr& x, const Expr& scale, const Expr& zero);

/// An 8-bit layer multiplies UInt8 or Int8 by Int8 into Int32, or Float8E4M3FN by the same into Float32. It is a kConv
/// or a kMatMul without a bias that has the attribute "wide".
bool is_eight_bit(const Node& node);
Value* eight_bit_conv(Graph& graph, Value* input, Value* weights, const Window& window, int64_t groups);
Value* eight_bit_matmul(Graph& graph, Value* input, Value* weights, bool transpose_b = false);

}  // namespace eaves::ops
