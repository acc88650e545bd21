// Vectors of words, and the instructions that multiply them. Highway has few of those.
#pragma once

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "backends/cpu/dots/dots.h"

#ifndef EAVES_DOTS
#define EAVES_DOTS Baseline
#endif

#define EAVES_INLINE inline __attribute__((always_inline))
/// Arrays of vectors become registers only if the loops over them disappear.
#define EAVES_UNROLLED _Pragma("GCC unroll 16")

namespace eaves::cpu::EAVES_DOTS {

// A tile of sums leaves registers for a row of the panel, an element of A, and what their product needs.
#if defined(__AVX512BW__)
inline constexpr int64_t kLanes = 16, kPanelVectors = 4, kRowsAtOnce = 6;
#elif defined(__AVXVNNI__)
inline constexpr int64_t kLanes = 8, kPanelVectors = 2, kRowsAtOnce = 6;
#elif defined(__AVX2__)
inline constexpr int64_t kLanes = 8, kPanelVectors = 2, kRowsAtOnce = 5;
#elif defined(__ARM_FEATURE_DOTPROD)
inline constexpr int64_t kLanes = 4, kPanelVectors = 4, kRowsAtOnce = 5;
#else
inline constexpr int64_t kLanes = 4, kPanelVectors = 2, kRowsAtOnce = 5;
#endif
inline constexpr int64_t kPanel = kPanelVectors * kLanes;
inline constexpr int64_t kWordBytes = sizeof(Word);

using Words = uint32_t __attribute__((vector_size(kLanes * kWordBytes)));
using Shorts = int16_t __attribute__((vector_size(kLanes * kWordBytes)));

template <class T>
EAVES_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof(T));
  return value;
}
template <class T>
EAVES_INLINE void store(T value, void* to) {
  __builtin_memcpy(to, &value, sizeof(T));
}
template <class To, class From>
EAVES_INLINE To bits_as(From value) {
  return __builtin_bit_cast(To, value);
}
EAVES_INLINE Words in_all_lanes(uint32_t word) { return Words{} + word; }
constexpr int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/// Adds the products within each lane of `a` and `b` to that of `sum`. On x86 these are written out, since GCC would
/// move the sums about, and some of them to the stack.
using AddProducts = void (*)(Words a, Words b, Words& sum);

EAVES_INLINE void add_short_products(Words a, Words b, Words& sum) {
#if defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#elif defined(__AVX2__)
  Words products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
#elif defined(__SSE2__)
  asm("pmaddwd %2, %1; paddd %1, %0" : "+x"(sum), "+&x"(a) : "x"(b));
#elif defined(__aarch64__)
  const auto lower = [](Words pairs) { return vmovn_s32(bits_as<int32x4_t>(pairs)); };
  const auto upper = [](Words pairs) { return vshrn_n_s32(bits_as<int32x4_t>(pairs), 16); };
  sum = bits_as<Words>(vmlal_s16(vmlal_s16(bits_as<int32x4_t>(sum), lower(a), lower(b)), upper(a), upper(b)));
#else
  for (int i = 0; i < 2 * kLanes; ++i) sum[i / 2] += bits_as<Shorts>(a)[i] * bits_as<Shorts>(b)[i];
#endif
}

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
#define EAVES_HAS_BYTE_PRODUCTS
EAVES_INLINE void add_byte_products(Words a, Words b, Words& sum) {
#if defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
  sum = bits_as<Words>(vdotq_s32(bits_as<int32x4_t>(sum), bits_as<int8x16_t>(a), bits_as<int8x16_t>(b)));
#endif
}
#endif

#if defined(__AVX512BF16__) || defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
#define EAVES_HAS_BFLOAT_PRODUCTS
EAVES_INLINE void add_bfloat_products(Words a, Words b, Words& sum) {
#if defined(__AVX512BF16__)
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
  asm("bfdot %0.4s, %1.8h, %2.8h" : "+w"(sum) : "w"(a), "w"(b));
#endif
}

/// Rounds a vector of floats to half a vector.
EAVES_INLINE void store_as_bfloats(Words floats, void* to) {
  uint32_t rounded __attribute__((vector_size(sizeof(Words) / 2)));
#if defined(__AVX512BF16__)
  asm("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(floats));
#else
  asm("bfcvtn %0.4h, %1.4s" : "=w"(rounded) : "w"(floats));
#endif
  store(rounded, to);
}
#endif

}  // namespace eaves::cpu::EAVES_DOTS
