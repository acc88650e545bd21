// The tensor cores of Turing and later, a warp at a time, and the copies that feed them.
#pragma once

#if __CUDACC_VER_MAJOR__ < 11
DEVICE u64 __cvta_generic_to_shared(const void* pointer) {
  u64 address;
  asm("cvta.to.shared.u64 %0, %1;" : "=l"(address) : "l"(pointer));
  return address;
}
#endif

constexpr int kVector = 16 / sizeof(Element), kSliceK = 2 * kVector;

/// A thread's share of 16 rows or columns by one slice of the depth: rows 0 to 7, rows 8 to 15, and both again for the
/// slice's second half.
using Fragment = Access<16>;

#define EAVES_LOAD_MATRICES(order)                                                         \
  Fragment fragment;                                                                       \
  u32* words = fragment.words;                                                             \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])            \
               : "r"(u32(__cvta_generic_to_shared(line))));                                \
  return fragment

/// Each eight threads name the lines, of one vector each, of a matrix in shared memory.
DEVICE Fragment load_matrices(const Element* line) { EAVES_LOAD_MATRICES(""); }
DEVICE Fragment load_transposed_matrices(const Element* line) { EAVES_LOAD_MATRICES(".trans"); }
#undef EAVES_LOAD_MATRICES

/// Adds the product of 16 rows and one half of 16 columns.
DEVICE void multiply(float* sums, const Fragment& a, const Fragment& b, int half) {
#define EAVES_SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
#if __CUDA_ARCH__ >= 800
#define EAVES_MMA(shape, type)                                                                  \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                                   \
      ".f32 "                                                                                   \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                         \
      : EAVES_SUMS                                                                              \
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[half]), \
        "r"(b.words[half + 2]))
  if (kTf32)
    EAVES_MMA("m16n8k8", "tf32");
  else if (kBf16)
    EAVES_MMA("m16n8k16", "bf16");
  else if (kEightBits)
    EAVES_MMA("m16n8k32", "e4m3");
  else
    EAVES_MMA("m16n8k16", "f16");
#undef EAVES_MMA
#else
  EAVES_LANES(2) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : EAVES_SUMS
        : "r"(a.words[2 * lane]), "r"(a.words[2 * lane + 1]), "r"(b.words[2 * lane + half]));
  }
#endif
#undef EAVES_SUMS
}

DEVICE void multiply(int* sums, const Fragment& a, const Fragment& b, int half) {
#if __CUDA_ARCH__ >= 800
#define EAVES_MMA(type)                                                                         \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." type                                             \
      ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                              \
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[half]), \
        "r"(b.words[half + 2]))
#else
#define EAVES_MMA(type)                                                                      \
  EAVES_LANES(4)                                                                             \
  asm("mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(sums[lane % 2 * 2]), "+r"(sums[lane % 2 * 2 + 1])                               \
      : "r"(a.words[lane]), "r"(b.words[lane / 2 * 2 + half]))
#endif
  if (Same<Element, u8>::kHolds) {
    EAVES_MMA("u8");
  } else {
    EAVES_MMA("s8");
  }
#undef EAVES_MMA
}

/// The tensor cores would truncate, and that bias adds up.
DEVICE float round_to_tf32(float value) {
#if __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(reinterpret_cast<u32&>(value)) : "f"(value));
#endif
  return value;
}

/// Rounds a vector of floats as the tensor cores take them, and stores it.
DEVICE void store_operands(Element* to, const float* values) {
  float rounded[kVector];
  EAVES_LANES(kVector) rounded[lane] = kTf32 ? round_to_tf32(values[lane]) : values[lane];
  store<kVector>(to, rounded);
}

/// Starts to copy 16 bytes into shared memory, or zeros where `guard` is false. Turing copies at once.
DEVICE void copy_async(void* to, const void* from, bool guard = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(u32(__cvta_generic_to_shared(to))), "l"(from),
               "r"(guard ? 16 : 0)
               : "memory");
#else
  *static_cast<Access<16>*>(to) = guard ? *static_cast<const Access<16>*>(from) : Access<16>{};
#endif
}

/// Makes a group of the copies that this thread has started since the last one.
DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int GroupsStillRunning>
DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(GroupsStillRunning) : "memory");
#endif
}
