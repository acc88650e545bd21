#pragma once

#include <optional>
#include <string_view>

#include "eaves/export.h"

namespace eaves {

/// The type of a tensor's elements. Later releases add to the end.
enum class DType {
  Float32,
  Float64,
  Float16,
  BFloat16,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Bool,  ///< One byte, 0 or 1.
};

EAVES_API int bit_width(DType dtype);
EAVES_API bool is_float(DType dtype);
/// Whether the type holds negative numbers.
EAVES_API bool is_signed(DType dtype);

/// NumPy's name for the type, such as "float32".
EAVES_API std::string_view to_string(DType dtype);
EAVES_API std::optional<DType> parse_dtype(std::string_view name);

}  // namespace eaves
