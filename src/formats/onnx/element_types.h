// ONNX's numbers for element types.
#pragma once

#include <string>

#include "eaves/dtype.h"

namespace eaves::onnx {

/// Nothing for a type that eaves lacks.
std::optional<DType> element_type(int64_t code);

int64_t element_type_code(DType dtype);

/// A name for any type, for messages.
std::string element_type_name(int64_t code);

}  // namespace eaves::onnx
