#include "base/small_floats.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"

namespace eaves {
namespace {

constexpr int kNone = -1;

/// Codes are those of positive numbers, except for a NaN that takes the place of -0.
struct Format {
  int mantissa_bits;
  int bias;
  int sign;
  int largest;
  int infinity;
  int nan;
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::Float8E4M3FN: return {3, 7, 0x80, 0x7e, kNone, 0x7f};
    case DType::Float8E4M3FNUZ: return {3, 8, 0x80, 0x7f, kNone, 0x80};
    case DType::Float8E5M2: return {2, 15, 0x80, 0x7b, 0x7c, 0x7e};
    case DType::Float8E5M2FNUZ: return {2, 16, 0x80, 0x7f, kNone, 0x80};
    case DType::Float4E2M1: return {1, 1, 0x8, 0x7, kNone, kNone};
    default: broken("a small float with a sign");
  }
}

constexpr int kPowerBias = 127;
constexpr uint8_t kPowerNan = 0xff;

uint8_t encode_power(double value) {
  if (!(value > 0) || std::isinf(value)) return kPowerNan;
  const int exponent = std::ilogb(value);
  const int code = exponent + kPowerBias + (std::ldexp(value, -exponent) >= 1.5 ? 1 : 0);
  return code >= 0 && code < kPowerNan ? code : kPowerNan;
}

}  // namespace

double decode_small_float(DType dtype, uint8_t bits) {
  if (dtype == DType::Float8E8M0) return bits == kPowerNan ? NAN : std::ldexp(1.0, bits - kPowerBias);
  const Format format = format_of(dtype);
  const int code = bits & (format.sign - 1);
  const double sign = (bits & format.sign) != 0 ? -1 : 1;
  if (code == format.infinity) return sign * HUGE_VAL;
  if (code > format.largest || bits == format.nan) return NAN;
  const int binade = std::max(code >> format.mantissa_bits, 1);  // Subnormal numbers are as far apart as the first.
  return sign * std::ldexp(code - ((binade - 1) << format.mantissa_bits), binade - format.bias - format.mantissa_bits);
}

uint8_t encode_small_float(DType dtype, double value) {
  if (dtype == DType::Float8E8M0) return encode_power(value);
  const Format format = format_of(dtype);
  const int sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return format.nan != kNone ? sign | format.nan : format.sign;

  const double magnitude = std::min(std::abs(value), 0x1p20);
  const int binade = magnitude > 0 ? std::max(std::ilogb(magnitude) + format.bias, 1) : 1;
  const double steps = std::nearbyint(std::ldexp(magnitude, format.mantissa_bits + format.bias - binade));
  const int code = ((binade - 1) << format.mantissa_bits) + static_cast<int>(steps);
  if (code <= format.largest) return (sign | code) == format.nan ? 0 : sign | code;
  if (format.infinity != kNone) return sign | format.infinity;
  return sign | (format.nan != kNone ? format.nan : format.largest);
}

double largest_small_float(DType dtype) {
  return decode_small_float(dtype, dtype == DType::Float8E8M0 ? kPowerNan - 1 : format_of(dtype).largest);
}

}  // namespace eaves
