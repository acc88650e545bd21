// Integers on their way to and from the floats that all arithmetic between layers is done in.
#pragma once

#include "backends/cpu/kernels/elementwise.h"

HWY_BEFORE_NAMESPACE();
namespace eaves::cpu::HWY_NAMESPACE {

template <class D, class T>
HWY_INLINE hn::Vec<D> load_as_floats(D d, const T* from) {
  const auto stored = hn::LoadU(hn::Rebind<T, D>(), from);
  if constexpr (hwy::IsFloat<T>())
    return stored;
  else if constexpr (sizeof(T) == 4)
    return hn::ConvertTo(d, stored);
  else
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), stored));
}

/// Ties go to even. Unlike Highway's, this need not saturate above.
template <class V>
HWY_INLINE auto nearest_integers(V values) {
#if HWY_TARGET <= HWY_AVX2
  if constexpr (sizeof(V) > 16) {
    hn::Vec<hn::RebindToSigned<Full>> integers;
    asm("vcvtps2dq %1, %0" : "=v"(integers.raw) : "v"(values.raw));
    return integers;
  } else
#endif
    return hn::NearestInt(values);
}

/// Saturates vectors of int32 that lie side by side to bytes.
template <class T, class V, int kCount>
HWY_INLINE void store_as_bytes(const V (&integers)[kCount], T* to) {
#if HWY_TARGET <= HWY_AVX3
  if constexpr (kCount == 4) {
    const __m512i ab = _mm512_packs_epi32(integers[0].raw, integers[1].raw);
    const __m512i cd = _mm512_packs_epi32(integers[2].raw, integers[3].raw);
    const V bytes{hwy::IsSigned<T>() ? _mm512_packs_epi16(ab, cd) : _mm512_packus_epi16(ab, cd)};
    static constexpr int32_t kOrder[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return _mm512_storeu_si512(to, hn::TableLookupLanes(bytes, hn::SetTableIndices(hn::DFromV<V>(), kOrder)).raw);
  }
#elif HWY_TARGET == HWY_AVX2
  if constexpr (kCount == 4) {
    const __m256i ab = _mm256_packs_epi32(integers[0].raw, integers[1].raw);
    const __m256i cd = _mm256_packs_epi32(integers[2].raw, integers[3].raw);
    const __m256i bytes = hwy::IsSigned<T>() ? _mm256_packs_epi16(ab, cd) : _mm256_packus_epi16(ab, cd);
    return _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                               _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }
#endif
  const hn::Rebind<T, hn::DFromV<V>> bytes;
  EAVES_UNROLLED for (int i = 0; i < kCount; ++i) hn::StoreU(hn::DemoteTo(bytes, integers[i]), bytes, to + i * kLanes);
}

#if HWY_TARGET != HWY_SCALAR
/// A shuffle chooses among 16 bytes, and each further bit of the index between two such choices.
template <int kEntries, class V>
HWY_INLINE V entries_at(const uint8_t* table, V index, V low_bits) {
  const hn::DFromV<V> d;
  if constexpr (kEntries == 16)
    return hn::TableLookupBytes(hn::LoadDup128(d, table), low_bits);
  else
    return hn::IfThenElse(hn::TestBit(index, hn::Set(d, kEntries / 2)),
                          entries_at<kEntries / 2>(table + kEntries / 2, index, low_bits),
                          entries_at<kEntries / 2>(table, index, low_bits));
}
#endif

/// Replaces each byte by its entry of the table.
inline HWY_NOINLINE void look_up(const uint8_t* table, uint8_t* bytes, int64_t count) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  constexpr hn::ScalableTag<uint8_t> kBytes;
  for (constexpr int64_t kCount = hn::MaxLanes(kBytes); i + kCount <= count; i += kCount) {
    const auto index = hn::LoadU(kBytes, bytes + i);
    hn::StoreU(entries_at<256>(table, index, hn::And(index, hn::Set(kBytes, 15))), kBytes, bytes + i);
  }
#endif
  for (; i < count; ++i) bytes[i] = table[bytes[i]];
}

/// Calls `body(tag, start)` for vectors that cover `count` elements, and reach no further.
template <class Body>
HWY_INLINE void cover(int64_t count, const Body& body) {
  if (count >= kLanes) return for_each_vector(count, [&](int64_t start) { body(kFull, start); });
  for (int64_t i = 0; i < count; ++i) body(Single(), i);
}

template <class T>
void read_rows(float* to, int64_t to_pitch, const T* from, int64_t from_pitch, int64_t rows, int64_t count) {
  for (int64_t row = 0; row < rows; ++row, to += to_pitch, from += from_pitch)
    cover(count, [=](auto d, int64_t i) { hn::StoreU(load_as_floats(d, from + i), d, to + i); });
}

inline void read_integers(float* to, int64_t to_pitch, DType dtype, const void* from, int64_t from_pitch, int64_t rows,
                          int64_t count) {
  if (dtype == DType::UInt8) return read_rows(to, to_pitch, static_cast<const uint8_t*>(from), from_pitch, rows, count);
  if (dtype == DType::Int8) return read_rows(to, to_pitch, static_cast<const int8_t*>(from), from_pitch, rows, count);
  read_rows(to, to_pitch, static_cast<const int32_t*>(from), from_pitch, rows, count);
}

template <class T>
void write_run(T* to, const float* from, int64_t count) {
  cover(count, [=](auto d, int64_t i) {
    const hn::Vec<hn::RebindToSigned<decltype(d)>> integers[] = {nearest_integers(hn::LoadU(d, from + i))};
    store_as_bytes(integers, to + i);
  });
}

inline void write_bytes(DType dtype, void* to, const float* from, int64_t count) {
  if (dtype == DType::UInt8) return write_run(static_cast<uint8_t*>(to), from, count);
  write_run(static_cast<int8_t*>(to), from, count);
}

template <class T>
void cast_to(const float* a, const float* /*b*/, const float* /*c*/, float* out, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector value = hn::LoadU(kFull, a + i);
    const Vector bounded = clamped(value, all(hwy::LimitsMin<T>()), all(hwy::LimitsMax<T>()));
    // The sum turns -0 into 0.
    hn::StoreU(hn::IfThenZeroElse(hn::IsNaN(value), hn::Add(hn::Trunc(bounded), all(0))), kFull, out + i);
  }
}

/// To the nearest Float16 or BFloat16, as a float.
template <DType kType>
void round_to_half(const float* a, const float* /*b*/, const float* /*c*/, float* out, int64_t count) {
  const hn::RebindToUnsigned<Full> words;
  const auto masked = [&](auto bits, uint32_t mask) { return hn::And(bits, hn::Set(words, mask)); };
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector value = hn::LoadU(kFull, a + i);
    const auto bits = hn::BitCast(words, value);
    Vector rounded;
    if constexpr (kType == DType::BFloat16) {
      const auto carry = hn::Add(masked(hn::ShiftRight<16>(bits), 1), hn::Set(words, 0x7fff));
      rounded = hn::BitCast(kFull, masked(hn::Add(bits, carry), 0xffff0000));
    } else {
      // A sum with this has a half's last place.
      const Vector rounder = hn::Mul(hn::Max(hn::BitCast(kFull, masked(bits, 0x7f800000)), all(0x1p-14)), all(0x1p13));
      const Vector size = hn::Abs(value);
      const Vector nearest = hn::Sub(hn::Add(size, rounder), rounder);
      rounded = hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, all(65520)), nearest, all(kInfinity)), value);
    }
    hn::StoreU(keeping_nan(value, rounded), kFull, out + i);
  }
}

/// Arithmetic on Int32, and for Op::Cast its conversion to floats.
template <Op kOp>
void map_integers(const float* a, const float* b, const float* /*c*/, float* out, int64_t count) {
  const hn::RebindToUnsigned<Full> wrapping;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector bits = hn::LoadU(kFull, a + i);
    if constexpr (kOp == Op::Cast) {
      hn::StoreU(hn::ConvertTo(kFull, hn::BitCast(hn::RebindToSigned<Full>(), bits)), kFull, out + i);
    } else {
      const auto result = apply<kOp>(hn::BitCast(wrapping, bits), hn::BitCast(wrapping, hn::LoadU(kFull, b + i)));
      hn::StoreU(hn::BitCast(kFull, result), kFull, out + i);
    }
  }
}

inline VectorFunction cast_for(DType from, DType to) {
  if (from == DType::Int32 && to == DType::Float32) return map_integers<Op::Cast>;
  if (from != DType::Float32) return nullptr;
  if (is_half(to)) return to == DType::Float16 ? round_to_half<DType::Float16> : round_to_half<DType::BFloat16>;
  return to == DType::UInt8 ? cast_to<uint8_t> : to == DType::Int8 ? cast_to<int8_t> : nullptr;
}

inline VectorFunction integer_function_for(Op op) {
  switch (op) {
    case Op::Add: return map_integers<Op::Add>;
    case Op::Sub: return map_integers<Op::Sub>;
    case Op::Mul: return map_integers<Op::Mul>;
    default: return nullptr;
  }
}

template <int kWidth = kLanes * 4>
void copy_bytes(std::byte* to, int64_t to_pitch, const std::byte* from, int64_t from_pitch, int64_t rows, int64_t count,
                uint8_t flipped) {
  constexpr int kWidest = hn::MaxLanes(hn::ScalableTag<uint8_t>());
  if constexpr (kWidth > 1)
    if (count < kWidth || kWidth > kWidest)
      return copy_bytes<kWidth / 2>(to, to_pitch, from, from_pitch, rows, count, flipped);
  const hn::CappedTag<uint8_t, kWidth> d;
  const auto mask = hn::Set(d, flipped);
  const int64_t last = count - kWidth;
  for (int64_t row = 0; row < rows; ++row, to += to_pitch, from += from_pitch) {
    const auto copy = [&](int64_t i) {
      hn::StoreU(hn::Xor(hn::LoadU(d, reinterpret_cast<const uint8_t*>(from) + i), mask), d,
                 reinterpret_cast<uint8_t*>(to) + i);
    };
    for (int64_t i = 0; i < last; i += kWidth) copy(i);
    copy(last);
  }
}

}  // namespace eaves::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
