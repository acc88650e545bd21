// Conversions of the 16-bit and TF32 formats. All round to nearest, ties to even.
#pragma once

#include <bit>
#include <cstdint>

namespace eaves {

inline constexpr float kLargestHalf = 65504;

inline float half_to_float(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t magnitude = (half & 0x7fffU) << 13;
  if (magnitude >= 0x7c00U << 13) return std::bit_cast<float>(sign | 0x7f800000U | magnitude);
  // A subnormal half is a normal float, and must not pass through a denormal one: the thread may take those for zero.
  if (magnitude < 1U << 23)
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(half & 0x3ffU) * 0x1p-24F));
  return std::bit_cast<float>(sign | (magnitude + (112U << 23)));
}

inline uint16_t float_to_half(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000U;
  const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffffU;
  if (magnitude >= std::bit_cast<uint32_t>(65536.0F)) return sign | (magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U);
  // Floats near 0.5 are as far apart as subnormal halves, so the addition does the rounding.
  if (magnitude < std::bit_cast<uint32_t>(0x1p-14F))
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ffU);
  return sign | (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1)) >> 13;
}

/// Clears the low `Bits` bits of the mantissa.
template <int Bits>
float round_off_mantissa(float value) {
  constexpr uint32_t kDropped = (1U << Bits) - 1;
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return std::bit_cast<float>((bits | 0x400000U) & ~kDropped);
  return std::bit_cast<float>((bits + kDropped / 2 + (bits >> Bits & 1)) & ~kDropped);
}

inline float round_to_tf32(float value) { return round_off_mantissa<13>(value); }
inline uint16_t float_to_bfloat(float value) { return std::bit_cast<uint32_t>(round_off_mantissa<16>(value)) >> 16; }
inline float bfloat_to_float(uint16_t bfloat) { return std::bit_cast<float>(uint32_t{bfloat} << 16); }

}  // namespace eaves
