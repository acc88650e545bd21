// What all kernels share. Highway names the namespace after the instruction set.
#pragma once

// Tiles of registers need vectors whose size is known when compiling.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#include <hwy/highway.h>

#include "backends/cpu/kernels/kernels.h"

/// Arrays of vectors become registers only if the loops over them disappear.
#define EAVES_UNROLLED _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace eaves::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Full = hn::ScalableTag<float>;
using Single = hn::CappedTag<float, 1>;
using Vector = hn::Vec<Full>;

inline constexpr Full kFull;
inline constexpr int64_t kLanes = hn::MaxLanes(kFull);
static_assert(kLanes <= kMostLanes);
/// The floats in a line of the cache.
inline constexpr int64_t kLineFloats = 16;

HWY_INLINE Vector all(double value) { return hn::Set(kFull, static_cast<float>(value)); }

HWY_INLINE void accumulate(Vector a, Vector b, Vector& sum) {
#if HWY_TARGET == HWY_AVX2
  // With a single register to spare, GCC would move the sums about, and some of them to the stack.
  asm("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// These two give `b` if either is NaN, as x86's instructions do.
template <class V>
HWY_INLINE V greater_or_second(V a, V b) {
  return HWY_TARGET <= HWY_SSSE3 ? hn::Max(a, b) : hn::IfThenElse(hn::Gt(a, b), a, b);
}
template <class V>
HWY_INLINE V less_or_second(V a, V b) {
  return HWY_TARGET <= HWY_SSSE3 ? hn::Min(a, b) : hn::IfThenElse(hn::Lt(a, b), a, b);
}

/// All three propagate NaN.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(a), a, greater_or_second(a, b));
}
template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(a), a, less_or_second(a, b));
}
template <class V>
HWY_INLINE V clamped(V value, V low, V high) {
  return less_or_second(high, greater_or_second(low, value));
}

template <class D>
HWY_INLINE void finish(D d, hn::Vec<D> sum, const Target& out, int64_t row, int64_t column) {
  if (out.bias != nullptr) sum = hn::Add(sum, hn::LoadU(d, out.bias + column));
  if (out.residual != nullptr) sum = hn::Add(sum, hn::LoadU(d, out.residual + row * out.residual_pitch + column));
  hn::StoreU(clamped(sum, hn::Set(d, out.low), hn::Set(d, out.high)), d, out.data + row * out.pitch + column);
}

/// The same for a run of sums that need not fill its last vector.
inline HWY_NOINLINE void finish_run(const float* sums, int64_t count, const Target& out, int64_t row, int64_t column) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) finish(kFull, hn::LoadU(kFull, sums + i), out, row, column + i);
  if (constexpr hn::CappedTag<float, 4> kQuad; hn::MaxLanes(kQuad) == 4)
    for (; i + 4 <= count; i += 4) finish(kQuad, hn::LoadU(kQuad, sums + i), out, row, column + i);
  for (; i < count; ++i) finish(Single(), hn::LoadU(Single(), sums + i), out, row, column + i);
}

inline void add_into(const Target& given, Matrix a, Matrix b, int64_t rows, int64_t columns) {
  const Target out = given;  // Stores could otherwise change it.
  for (int64_t row = 0; row < rows; ++row) {
    const auto add = [&](auto d, int64_t column) __attribute__((always_inline)) {
      auto sum = hn::LoadU(d, a.data + row * a.pitch + column);
      if (b.data != nullptr) sum = hn::Add(sum, hn::LoadU(d, b.data + row * b.pitch + column));
      finish(d, sum, out, row, column);
    };
    int64_t column = 0;
    for (; column + kLanes <= columns; column += kLanes) add(kFull, column);
    for (; column < columns; ++column) add(Single(), column);
  }
}

/// Hides a pointer's history from GCC, which would otherwise keep an offset on the stack for each use of it.
template <class T>
HWY_INLINE void step_pointer(T*& pointer, int64_t elements) {
  pointer += elements;
  asm("" : "+r"(pointer));
}

/// Calls `body` with the start of each vector of `count` elements, which fill one at least. The last may overlap.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  for (int64_t start = 0; start < count; start += kLanes) body(HWY_MIN(start, count - kLanes));
}

}  // namespace eaves::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
