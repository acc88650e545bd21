#pragma once

#include <string>
#include <string_view>

#include "eaves/export.h"

namespace eaves {

/// The arithmetic that an engine may use. Its inputs and outputs always keep the model's types.
enum class Precision {
  Auto,  ///< The model's own types, with TF32 allowed.
  Fp32,  ///< The model's own types, exactly.
  Tf32,  ///< Convolutions and matrix products may round float32 operands to 10 bits of mantissa.
  Fp16,  ///< Tensors are stored as float16 where that is safe; sums stay float32.
  Bf16,  ///< The same with bfloat16, which has float32's range and 7 bits of mantissa.
  Int8,  ///< Layers multiply 8-bit integers where that is faster. It needs scales.
  Fp8,   ///< The same with 8-bit floats (E4M3).
};

/// The precision of the nodes whose names match a pattern, in which `*` stands for any text and `?` for any character.
struct LayerPrecision {
  std::string pattern;
  Precision precision = Precision::Fp32;

  bool operator==(const LayerPrecision& other) const {
    return pattern == other.pattern && precision == other.precision;
  }
};

EAVES_API std::string_view to_string(Precision precision);
/// Throws an error that lists the choices.
EAVES_API Precision parse_precision(std::string_view name);

}  // namespace eaves
