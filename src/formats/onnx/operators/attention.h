#pragma once

#include "formats/onnx/lowering/operator.h"

namespace eaves::onnx {

/// The rest of com.microsoft.Attention, once one product has given the queries, the keys and the values side by side.
Results attend_to_projections(const Call& call, Value* all);

}  // namespace eaves::onnx
