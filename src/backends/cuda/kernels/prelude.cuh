// What every kernel starts from: types, vectors, and the scalar operations that generated code calls.
// It is C++14 and includes no header of the toolkit, so that any NVRTC compiles it, quickly.
#pragma once

#define DEVICE __device__ __forceinline__
#define EAVES_UNROLL _Pragma("unroll")
#define EAVES_LANES(...) \
  EAVES_UNROLL           \
  for (int lane = 0; lane < (__VA_ARGS__); ++lane)

using i8 = signed char;
using i16 = short;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// The 16-bit floats exist only in memory. In registers they are float.
struct Half {
  u16 bits;
};
struct BFloat {
  u16 bits;
};

template <class A, class B>
struct Same {
  static constexpr bool kHolds = false;
};
template <class A>
struct Same<A, A> {
  static constexpr bool kHolds = true;
};

DEVICE constexpr int least(int a, int b) { return a < b ? a : b; }
DEVICE constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

// Programmatic dependent launch. A kernel starts while those before it still run, and may touch only constants until
// it has waited. Every kernel must wait, since those after it rely on that for their order behind earlier ones.
DEVICE void let_next_kernels_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Weights of a later step, which this one brings into the second-level cache.
struct Prefetch {
  const u8* from;
  u64 bytes;

  DEVICE void start() const {
#if __CUDA_ARCH__ >= 900
    constexpr u32 kPiece = 8 << 10;
    for (u32 at = blockIdx.x * kPiece; at < u32(bytes); at += min(gridDim.x, 4096) * kPiece)
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from + at), "r"(min(kPiece, u32(bytes) - at)));
#endif
  }
};

/// See cache_hints.h.
struct CacheHints {
  Prefetch prefetches[2];
  u64 backwards;
};

/// Every kernel opens with one. It lets the next kernels start, prefetches for them and, in a traced run, notes when
/// this one starts and ends. driver/stamps.h has the layout, and reads them.
class KernelScope {
 public:
  template <class Arguments>
  DEVICE explicit KernelScope(const Arguments& args) : stamps_(args.stamps) {
    let_next_kernels_start();
    if (args.hints.prefetches[0].bytes != 0 && threadIdx.x == 0 && blockIdx.x < 4096)
      EAVES_LANES(2) args.hints.prefetches[lane].start();
    if (stamps_ != nullptr && blockIdx.x == 0 && threadIdx.x == 0) stamps_[1] = nanoseconds();
  }

  /// Few threads report, to many cache lines, so that their atomics do not queue. The test is on the way from one
  /// kernel to the next, so it reads nothing that the constructor has not: a cold constant costs 20 ns.
  DEVICE ~KernelScope() {
    if (__builtin_expect(stamps_ != nullptr && threadIdx.x % 128 == 0, false))
      atomicMax(stamps_ + blockIdx.x % 32 * 16, nanoseconds());
  }

 private:
  static DEVICE u64 nanoseconds() {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
  }

  u64* const& stamps_;
};

// Between memory and registers.

DEVICE void prefetch_sector(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// The same bits, as another type of 32.
template <class To, class From>
DEVICE To same_bits(From from) {
  To to;
  memcpy(&to, &from, 4);
  return to;
}

template <class T>
DEVICE T widen(T stored) {
  return stored;
}

DEVICE float widen(Half stored) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(stored.bits));
  return value;
}

DEVICE float widen(BFloat stored) { return __uint_as_float(u32(stored.bits) << 16); }

template <class T, class Value>
DEVICE T narrow(Value value) {
  return T(value);
}

template <>
DEVICE Half narrow<Half, float>(float value) {
  Half stored;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored.bits) : "f"(value));
  return stored;
}

template <>
DEVICE BFloat narrow<BFloat, float>(float value) {
  const u32 bits = __float_as_uint(value);
  return {u16(value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

#include "small_types.cuh"

DEVICE u32 pack_halves(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return narrow<Half>(low).bits | u32(narrow<Half>(high).bits) << 16;
#endif
}

/// Two floats as 16-bit operands: BFloats if T is that, and otherwise Halves.
template <class T>
DEVICE u32 pack_pair(float low, float high) {
  return pack_halves(low, high);
}

template <>
DEVICE u32 pack_pair<BFloat>(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return narrow<BFloat>(low).bits | u32(narrow<BFloat>(high).bits) << 16;
#endif
}

/// N elements as they are in memory. Keeping whole words lets a load stay in flight until an element is used.
template <class T, int N>
struct Vector {
  static constexpr int kBytes = sizeof(T) * N;
  u32 words[ceil_div(kBytes, 4)];
};

template <class T, int N>
DEVICE auto element(const Vector<T, N>& vector, int lane) {
  T stored;
  memcpy(&stored, reinterpret_cast<const char*>(vector.words) + lane * sizeof(T), sizeof(T));
  return widen(stored);
}

template <int N>
DEVICE float element(const Vector<Half, N>& vector, int lane) {
  Half low, high;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low.bits), "=h"(high.bits) : "r"(vector.words[lane / 2]));
  return widen(lane % 2 ? high : low);
}

template <int N>
DEVICE float element(const Vector<BFloat, N>& vector, int lane) {
  return __uint_as_float(lane % 2 ? vector.words[lane / 2] & 0xffff0000 : vector.words[lane / 2] << 16);
}

template <class T, int N, class Value>
DEVICE void pack(Vector<T, N>& vector, const Value* values) {
  EAVES_LANES(N) {
    const T stored = narrow<T>(values[lane]);
    memcpy(reinterpret_cast<char*>(vector.words) + lane * sizeof(T), &stored, sizeof(T));
  }
}

template <int N>
DEVICE void pack(Vector<Half, N>& vector, const float* values) {
  EAVES_LANES(ceil_div(N, 2)) vector.words[lane] = pack_halves(values[2 * lane], N > 1 ? values[2 * lane + 1] : 0.0f);
}

template <int N>
DEVICE void pack(Vector<BFloat, N>& vector, const float* values) {
  EAVES_LANES(ceil_div(N, 2))
    vector.words[lane] = pack_pair<BFloat>(values[2 * lane], N > 1 ? values[2 * lane + 1] : 0.0f);
}

#include "eight_bits.cuh"

/// One memory access of a given width.
template <int Bytes>
struct alignas(Bytes) Access {
  u32 words[Bytes / 4];

  DEVICE void put(u32* all, int position) const {
    EAVES_LANES(Bytes / 4) all[position * (Bytes / 4) + lane] = words[lane];
  }
  static DEVICE Access take(const u32* all, int position) {
    Access access;
    EAVES_LANES(Bytes / 4) access.words[lane] = all[position * (Bytes / 4) + lane];
    return access;
  }
};

template <class Word>
struct PartialAccess {
  static constexpr int kPerWord = 4 / sizeof(Word);
  Word bits;

  DEVICE void put(u32* all, int position) const {
    all[position / kPerWord] |= u32(bits) << position % kPerWord * 8 * sizeof(Word);
  }
  static DEVICE PartialAccess take(const u32* all, int position) {
    return {Word(all[position / kPerWord] >> position % kPerWord * 8 * sizeof(Word))};
  }
};

template <>
struct Access<2> : PartialAccess<u16> {
  DEVICE Access(PartialAccess<u16> access) : PartialAccess<u16>(access) {}
};
template <>
struct Access<1> : PartialAccess<u8> {
  DEVICE Access(PartialAccess<u8> access) : PartialAccess<u8>(access) {}
};

/// Reads N adjacent elements, or zeros where `guard` is false. `Alignment` is that of the address, in bytes.
template <int N, int Alignment = 16, class T>
DEVICE Vector<T, N> load(const T* address, bool guard = true) {
  using Piece = Access<least(Alignment, Vector<T, N>::kBytes)>;
  Vector<T, N> vector = {};
  if (guard) {
    EAVES_LANES(Vector<T, N>::kBytes / sizeof(Piece)) {
      const Piece piece = reinterpret_cast<const Piece*>(address)[lane];
      piece.put(vector.words, lane);
    }
  }
  return vector;
}

template <int N, int Alignment = 16, class T, class Value>
DEVICE void store(T* address, const Value* values) {
  using Piece = Access<least(Alignment, Vector<T, N>::kBytes)>;
  Vector<T, N> vector = {};
  pack(vector, values);
  EAVES_LANES(Vector<T, N>::kBytes / sizeof(Piece))
    reinterpret_cast<Piece*>(address)[lane] = Piece::take(vector.words, lane);
}

/// A store under a predicate. Given a branch, the compiler would move the arithmetic behind it, and mix none of that
/// with its neighbours'.
template <int N, int Alignment = 16, class T, class Value>
DEVICE void store_if(bool wanted, T* address, const Value* values) {
  constexpr int kBytes = least(Alignment, Vector<T, N>::kBytes);
  if (kBytes < 8) return wanted ? store<N, Alignment>(address, values) : void();
  Vector<T, N> vector = {};
  pack(vector, values);
  EAVES_LANES(Vector<T, N>::kBytes / kBytes) {
    const u32* words = vector.words + lane * kBytes / 4;
    char* to = reinterpret_cast<char*>(address) + lane * kBytes;
    if (kBytes == 16)
      asm volatile(
          "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(int(wanted)),
          "l"(to), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
    else
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.b32 [%1], {%2, %3}; }" ::"r"(int(wanted)),
                   "l"(to), "r"(words[0]), "r"(words[1]));
  }
}

// Scalar operations, as ir/scalar.cpp defines them.

template <class T>
DEVICE T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

template <class T>
DEVICE T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}

#if __CUDA_ARCH__ >= 800
DEVICE float minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

DEVICE float maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }
DEVICE double sigmoid(double x) { return 1.0 / (1.0 + exp(-x)); }

// The gates of GELU, at a third of the library's cost: in an epilogue that would take longer than the product.

/// 1 + erf(x), to within 2e-7 or, unless `Precise`, 4e-6. The polynomials are minimax fits of log2(erfc(|x|)).
template <bool Precise>
DEVICE float one_plus_erf(float x) {
  const float a = fabsf(x);
  const float high = ((-1.51267783e-5f * a + 1.88101526e-4f) * a - 6.41720893e-4f) * a - 2.15392481e-3f;
  float tail =
      a * (Precise ? (((high * a + 2.9427393e-2f) * a - 0.148988962f) * a - 0.918317872f) * a - 1.62791471f
                   : (((-2.31853881e-3f * a + 2.7389255e-2f) * a - 0.146158207f) * a - 0.919559765f) * a - 1.62776256f);
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(tail));
  return x > 0 ? 2 - tail : tail;
}

DEVICE float one_plus_tanh(float x) { return 2 * sigmoid(2 * x); }

template <class T>
DEVICE T quotient(T a, T b) {
  return b == 0 ? T(0) : T(-1) < 0 && b == T(-1) ? T(0 - u64(a)) : T(a / b);
}

template <class T>
DEVICE T remainder_of(T a, T b) {
  return b == 0 || (T(-1) < 0 && b == T(-1)) ? T(0) : T(a % b);
}

template <class T>
DEVICE bool rounds_up(T a, T b) {
  return remainder_of(a, b) != 0 && (a < 0) != (b < 0);
}

template <class T>
DEVICE T floor_quotient(T a, T b) {
  return quotient(a, b) - rounds_up(a, b);
}

template <class T>
DEVICE T floor_remainder(T a, T b) {
  return remainder_of(a, b) + (rounds_up(a, b) ? b : T(0));
}

template <class T, class Real>
DEVICE T saturate_to(Real x, T low, T high) {
  return x != x ? T(0) : x <= Real(low) ? low : x >= Real(high) ? high : T(x);
}
