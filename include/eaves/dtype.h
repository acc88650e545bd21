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

  // The types of quantised models, as ONNX defines them. In a tensor each element takes a byte, in its low bits.
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Float8E8M0,
  Float4E2M1,
  Int4,
  UInt4,
  Int2,
  UInt2,
};

EAVES_API int bit_width(DType dtype);
EAVES_API bool is_float(DType dtype);
/// Whether the type holds negative numbers.
EAVES_API bool is_signed(DType dtype);

/// The name that NumPy or ml_dtypes has for the type, such as "float32".
EAVES_API std::string_view to_string(DType dtype);
EAVES_API std::optional<DType> parse_dtype(std::string_view name);

}  // namespace eaves
