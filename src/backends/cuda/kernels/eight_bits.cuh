// Between floats and vectors of 8-bit elements. The general conversions run at an eighth of the rate of arithmetic, and
// would take longer than the products before them.
#pragma once

#define EAVES_CONVERTS_FP8 (__CUDA_ARCH__ >= 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201)

/// A byte is put into the mantissa of 2^23, which is then taken away.
template <int N>
DEVICE float float_element(const Vector<u8, N>& vector, int lane) {
  return __uint_as_float(__byte_perm(vector.words[lane / 4], 0x4b000000, 0x7650 + lane % 4)) - 8388608.0f;
}

template <int N>
DEVICE float float_element(const Vector<i8, N>& vector, int lane) {
  const u32 raised = vector.words[lane / 4] ^ 0x80808080;
  return __uint_as_float(__byte_perm(raised, 0x4b000000, 0x7650 + lane % 4)) - (8388608.0f + 128);
}

#if EAVES_CONVERTS_FP8
template <int N>
DEVICE float element(const Vector<Float8E4M3FN, N>& vector, int lane) {
  Vector<Half, 2> pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair.words[0]) : "h"(u16(vector.words[lane / 4] >> lane % 4 / 2 * 16)));
  return element(pair, lane % 2);
}
#endif

/// A float that is to be stored as the nearest number that its type has. Ties go to even.
struct Nearest {
  float value;
};

/// Returns `above` moved up by 16 bits, with two elements below it.
template <class T>
DEVICE u32 shift_in(u32 above, float high, float low) {
  const int a = __float2int_rn(high), b = __float2int_rn(low);
#if __CUDA_ARCH__ >= 720
  // From sm_86 on the assembler makes one instruction of this and both conversions.
  if (Same<T, u8>::kHolds)
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(above) : "r"(a), "r"(b));
  else
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(above) : "r"(a), "r"(b));
  return above;
#else
  constexpr int kLowest = Same<T, u8>::kHolds ? 0 : -128;
  return above << 16 | u8(min(max(a, kLowest), kLowest + 255)) << 8 | u8(min(max(b, kLowest), kLowest + 255));
#endif
}

template <>
DEVICE u32 shift_in<Float8E4M3FN>(u32 above, float high, float low) {
#if EAVES_CONVERTS_FP8
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return __byte_perm(pair, above, 0x5410);
#else
  const auto code = [](float x) { return Float8E4M3FN(x > 448 ? 448 : x < -448 ? -448 : x).bits; };
  return above << 16 | code(high) << 8 | code(low);
#endif
}

template <class T, int N>
DEVICE void pack(Vector<T, N>& vector, const Nearest* values) {
  const auto at = [&](int i) { return i < N ? values[i].value : 0; };
  EAVES_LANES(ceil_div(N, 4)) {
    const u32 upper = N > 2 ? shift_in<T>(0, at(4 * lane + 3), at(4 * lane + 2)) : 0;
    vector.words[lane] = shift_in<T>(upper, at(4 * lane + 1), at(4 * lane));
  }
}

/// Leaves each four values, as one word of Ts, in the place of the first of their totals.
template <class T, int N, class Total>
DEVICE void pass_on_packed(Total* totals, const Nearest (&values)[N]) {
  Vector<T, N> vector;
  pack(vector, values);
  EAVES_LANES(N / 4) totals[4 * lane] = same_bits<Total>(vector.words[lane]);
}
