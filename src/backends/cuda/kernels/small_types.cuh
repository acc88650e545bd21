// The types of 8 bits and less, as base/small_floats.cpp defines them. Each element takes a byte.
#pragma once

template <int Lowest, int Count>
struct SmallInteger {
  u8 bits;
  SmallInteger() = default;
  DEVICE explicit SmallInteger(int value) : bits(value & (Count - 1)) {}
};

template <int Lowest, int Count>
DEVICE int widen(SmallInteger<Lowest, Count> stored) {
  return ((stored.bits - Lowest) & (Count - 1)) + Lowest;
}

/// The last three are codes, or -1 for none.
template <int MantissaBits, int Bias, int Sign, int Largest, int Infinity, int Nan>
struct SmallFloat {
  u8 bits;
  SmallFloat() = default;
  DEVICE explicit SmallFloat(float value) {
    const int sign = __float_as_int(value) < 0 ? Sign : 0;
    const float magnitude = fminf(fabsf(value), 1048576.0f);
    const int binade = max((__float_as_int(magnitude) >> 23) - 127 + Bias, 1);
    const int code = ((binade - 1) << MantissaBits) + int(rintf(ldexpf(magnitude, MantissaBits + Bias - binade)));
    const int beyond = Infinity >= 0 ? Infinity : Nan >= 0 ? Nan : Largest;
    bits = value != value         ? (Nan >= 0 ? sign | Nan : Sign)
           : code > Largest       ? sign | beyond
           : (sign | code) == Nan ? 0
                                  : sign | code;
  }
};

template <int MantissaBits, int Bias, int Sign, int Largest, int Infinity, int Nan>
DEVICE float widen(SmallFloat<MantissaBits, Bias, Sign, Largest, Infinity, Nan> stored) {
  const int code = stored.bits & (Sign - 1);
  const int binade = max(code >> MantissaBits, 1);
  float magnitude = ldexpf(float(code - ((binade - 1) << MantissaBits)), binade - Bias - MantissaBits);
  if (code > Largest || stored.bits == Nan) magnitude = __int_as_float(code == Infinity ? 0x7f800000 : 0x7fc00000);
  return stored.bits & Sign ? -magnitude : magnitude;
}

struct Float8E8M0 {
  u8 bits;
  Float8E8M0() = default;
  DEVICE explicit Float8E8M0(float value) {
    const u32 word = __float_as_uint(value);
    // 2^-127 is subnormal, so the two lowest codes begin at 0.75 and 1.5 times that.
    bits = word < 0x300000 || word >= 0x7f400000 ? 0xff : word < 0x600000 ? 0 : (word + 0x400000) >> 23;
  }
};

DEVICE float widen(Float8E8M0 stored) {
  return __uint_as_float(stored.bits == 0xff ? 0x7fc00000 : stored.bits == 0 ? 0x400000 : u32(stored.bits) << 23);
}

using Float8E4M3FN = SmallFloat<3, 7, 0x80, 0x7e, -1, 0x7f>;
using Float8E4M3FNUZ = SmallFloat<3, 8, 0x80, 0x7f, -1, 0x80>;
using Float8E5M2 = SmallFloat<2, 15, 0x80, 0x7b, 0x7c, 0x7e>;
using Float8E5M2FNUZ = SmallFloat<2, 16, 0x80, 0x7f, -1, 0x80>;
using Float4E2M1 = SmallFloat<1, 1, 0x8, 0x7, -1, -1>;
using Int4 = SmallInteger<-8, 16>;
using UInt4 = SmallInteger<0, 16>;
using Int2 = SmallInteger<-2, 4>;
using UInt2 = SmallInteger<0, 4>;
