// A long reduction, which kSplit threads share for each vector of results. They combine in a fixed order.
//
// Generated: Position, Total, identity(), combine(), vectors(), terms(), term(), and the epilogue.
// kTermsAdjacent says whether neighbouring threads take neighbouring terms or neighbouring results.

constexpr int kVectors = kThreads / kSplit;

extern "C" __global__ void __launch_bounds__(kThreads) eaves_reduce(const Arguments args) {
  __shared__ Total partials[kLanes][kThreads];
  const KernelScope scope(args);
  const int part = kTermsAdjacent ? threadIdx.x % kSplit : threadIdx.x / kVectors;
  const Position vector =
      Position(blockIdx.x) * kVectors + (kTermsAdjacent ? threadIdx.x / kSplit : threadIdx.x % kVectors);
  const bool inside = vector < vectors(args);
  wait_for_earlier_kernels();

  Total totals[kLanes];
  EAVES_LANES(kLanes) totals[lane] = identity();
  if (inside) {
#pragma unroll 4
    for (Position k = part; k < terms(args); k += kSplit) {
      Total values[kLanes];
      term(args, vector, k, values);
      EAVES_LANES(kLanes) totals[lane] = combine(totals[lane], values[lane]);
    }
  }

  // A tree with a fan-in of eight, which takes few barriers.
  constexpr int kPitch = kTermsAdjacent ? 1 : kVectors;
  EAVES_UNROLL
  for (int parts = kSplit; parts > 1; parts = ceil_div(parts, 8)) {
    const int remaining = ceil_div(parts, 8);
    if (part >= remaining && part < parts)
      EAVES_LANES(kLanes) partials[lane][threadIdx.x] = totals[lane];
    __syncthreads();
    if (part < remaining) {
      EAVES_UNROLL
      for (int other = remaining; other < parts; other += remaining)
        EAVES_LANES(kLanes) totals[lane] = combine(totals[lane], partials[lane][threadIdx.x + other * kPitch]);
    }
  }
  if (inside && part == 0) finish(args, vector, totals, fetch(args, vector));
}
