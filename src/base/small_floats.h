// Floating-point types of at most 8 bits.
#pragma once

#include <cstdint>

#include "eaves/dtype.h"

namespace eaves {

inline bool is_small_float(DType dtype) { return is_float(dtype) && bit_width(dtype) <= 8; }

double decode_small_float(DType dtype, uint8_t bits);

/// Rounds to nearest, ties to even. What is too large becomes infinity, or else NaN, or else the largest number,
/// whichever the type has first. Float8E8M0 has only powers of two: its ties go up, and all that it cannot reach is
/// NaN.
uint8_t encode_small_float(DType dtype, double value);

double largest_small_float(DType dtype);

}  // namespace eaves
