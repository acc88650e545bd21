// Kernels that each press on one of the GPU's limits. None computes anything of use.
//
// Generated: kThreads, kSums, and on Hopper a function for the product of each type.

#if __CUDA_ARCH__ == 900
#include "hopper.cuh"
#endif

struct Arguments {
  const u32* input;
  float* output;
  u32* status;
  u64* stamps;
  CacheHints hints;
  i64 rounds;
  i64 vectors;
};

#define EAVES_PROBE(name) extern "C" __global__ void __launch_bounds__(kThreads) eaves_##name(const Arguments args)

/// Runs `round` on kSums sums again and again, and keeps the compiler from dropping it.
template <class Sum = float, class Round>
DEVICE void accumulate(const Arguments& args, Round round) {
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  const u32 zero = args.input[threadIdx.x];
  Sum sums[kSums];
  EAVES_LANES(kSums) sums[lane] = same_bits<Sum>(args.input[lane]);
#pragma unroll 4
  for (int i = 0; i < int(args.rounds); ++i) round(sums, zero);
#if __CUDA_ARCH__ == 900
  wait_for_products<0>();
  pin(sums);
#endif
  Sum total = 0;
  EAVES_LANES(kSums) total += sums[lane];
  args.output[threadIdx.x] = total;
}

EAVES_PROBE(fp32) {
  accumulate(args, [](float* sums, u32 zero) {
    EAVES_LANES(kSums) sums[lane] = fmaf(sums[lane], __uint_as_float(zero), 0.5f);
  });
}

#if __CUDA_ARCH__ == 900

template <class Sum, class Product>
DEVICE void multiply_by_warpgroups(const Arguments& args, Product product) {
  __shared__ __align__(1024) u32 filters[2 * kSums * 32];
  for (int i = threadIdx.x; i < 2 * kSums * 32; i += kThreads) filters[i] = 0;
  __syncthreads();
  const u64 descriptor = describe_operand<128>(shared_address(filters));
  accumulate<Sum>(args, [&](Sum* sums, u32 zero) {
    const u32 pixels[4] = {zero, zero, zero, zero};
    begin_products();
    product(sums, pixels, descriptor);
    commit_products();
  });
}

#define EAVES_WARPGROUP_PROBE(name, Sum)                                                      \
  EAVES_PROBE(name) {                                                                         \
    multiply_by_warpgroups<Sum>(args, [](auto... operands) { name##_product(operands...); }); \
  }

EAVES_WARPGROUP_PROBE(fp16, float)
EAVES_WARPGROUP_PROBE(tf32, float)
EAVES_WARPGROUP_PROBE(int8, int)

#elif __CUDA_ARCH__ >= 750

#define EAVES_WARP_PRODUCTS(shape_and_types, a, b)                                                              \
  accumulate(args, [](float* sums, u32 zero) {                                                                  \
    EAVES_LANES(kSums / 4)                                                                                      \
      asm volatile("mma.sync.aligned." shape_and_types ".f32 {%0, %1, %2, %3}, " a ", " b ", {%0, %1, %2, %3};" \
                   : "+f"(sums[4 * lane]), "+f"(sums[4 * lane + 1]), "+f"(sums[4 * lane + 2]),                  \
                     "+f"(sums[4 * lane + 3])                                                                   \
                   : "r"(zero));                                                                                \
  })

#if __CUDA_ARCH__ >= 800
EAVES_PROBE(fp16) { EAVES_WARP_PRODUCTS("m16n8k16.row.col.f32.f16.f16", "{%4, %4, %4, %4}", "{%4, %4}"); }
EAVES_PROBE(tf32) { EAVES_WARP_PRODUCTS("m16n8k8.row.col.f32.tf32.tf32", "{%4, %4, %4, %4}", "{%4, %4}"); }
#else
EAVES_PROBE(fp16) { EAVES_WARP_PRODUCTS("m16n8k8.row.col.f32.f16.f16", "{%4, %4}", "{%4}"); }
#endif

EAVES_PROBE(int8) {
  accumulate<int>(args, [](int* sums, u32 zero) {
#if __CUDA_ARCH__ >= 800
    EAVES_LANES(kSums / 4)
      asm volatile(
          "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, "
          "%3};"
          : "+r"(sums[4 * lane]), "+r"(sums[4 * lane + 1]), "+r"(sums[4 * lane + 2]), "+r"(sums[4 * lane + 3])
          : "r"(zero));
#else
    EAVES_LANES(kSums / 2)
      asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%2}, {%0, %1};"
                   : "+r"(sums[2 * lane]), "+r"(sums[2 * lane + 1])
                   : "r"(zero));
#endif
  });
}

#endif

/// Reads `vectors` vectors in each round, past the first cache. Every round gives a block another part of them.
EAVES_PROBE(read) {
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  u32 seen = 0;
  for (u32 round = 0; round < u32(args.rounds); ++round) {
    const u32 first = (blockIdx.x + 5 * round) % gridDim.x * kThreads + threadIdx.x;
#pragma unroll 8
    for (u32 vector = first; vector < u32(args.vectors); vector += gridDim.x * kThreads) {
      u32 a, b, c, d;
      asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                   : "l"(args.input + 4 * u64(vector)));
      seen |= a | b | c | d;
    }
  }
  args.output[threadIdx.x] = __uint_as_float(seen);
}

/// The least that a step does: it reads one word, and writes one.
EAVES_PROBE(step) {
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  if (threadIdx.x == 0) args.output[blockIdx.x] = __uint_as_float(args.input[blockIdx.x]);
}
