// What several families of operators share, beyond the phrases that every format uses.
#pragma once

#include "formats/common/idioms.h"
#include "formats/onnx/lowering/operator.h"

namespace eaves::onnx {

/// The lowering of an operator that applies a formula to each element of its input...
Lowering each_element(Expr (*formula)(const Expr& x));
/// ...that must be floating-point, and is widened for the formula's intermediate values...
Lowering each_real(Expr (*formula)(const Expr& x));
Lowering each_real(Expr (*formula)(const Expr& x, const Call& call));
/// ...or to each pair of elements of two inputs of one type.
Lowering each_pair(Expr (*formula)(const Expr& a, const Expr& b));

/// Before opset 7, a second input lines up with the first at its attribute "axis", and not only at the end.
Value* aligned_by_axis(const Call& call, Value* second, int rank);

}  // namespace eaves::onnx
