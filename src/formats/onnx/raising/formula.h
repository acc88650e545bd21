// Scalar expressions as ONNX nodes. Each operation becomes one on whole tensors, and broadcasting does the looping.
#pragma once

#include "formats/onnx/raising/scribe.h"

namespace eaves::onnx {

/// The type to compute in. ONNX or its runtimes lack most arithmetic on narrow integers, Bool and bfloat16.
DType computing_type(DType dtype);

/// An expression of sizes and Arguments.
Name write_formula(Scribe& scribe, const Expr& formula, const Names& arguments);

/// The result of a node whose element at the variables `index` is `element`. Its Loads read the node's operands.
Name write_elements(Scribe& scribe, const Node& node, const Index& index, const Expr& element);

}  // namespace eaves::onnx
