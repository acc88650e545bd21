// Statistics of each row, and then the row again in their light: softmax, layer norm and their kin in one launch.
// kSplit threads share a row and go through it kPasses + 1 times, from the first-level cache after the first.
//
// Generated: the sizes, term(), whose passes see the totals of the earlier ones, and write_result().
// Bit i of kMaxima says that pass i takes the maximum, not the sum.

constexpr int kWarpsInRow = ceil_div(kSplit, 32);

DEVICE float combine(int pass, float a, float b) { return kMaxima >> pass & 1 ? maximum(a, b) : a + b; }

/// Gives every thread of a row the same bits.
DEVICE float combine_row(int pass, float total) {
  EAVES_UNROLL
  for (int distance = least(kSplit, 32) / 2; distance > 0; distance /= 2)
    total = combine(pass, total, __shfl_xor_sync(~0u, total, distance));
  if (kWarpsInRow == 1) return total;
  __shared__ float partials[kPasses][kThreads / 32];
  if (threadIdx.x % 32 == 0) partials[pass][threadIdx.x / 32] = total;
  __syncthreads();
  const float* own = partials[pass] + threadIdx.x / kSplit * kWarpsInRow;
  total = own[0];
  EAVES_LANES(kWarpsInRow - 1) total = combine(pass, total, own[lane + 1]);
  return total;
}

extern "C" __global__ void __launch_bounds__(kThreads) eaves_normalize(const Arguments args) {
  const KernelScope scope(args);
  const int row = blockIdx.x * (kThreads / kSplit) + threadIdx.x / kSplit, part = threadIdx.x % kSplit;
  const int turns = ceil_div(vectors(args), kSplit), end = row < rows(args) ? vectors(args) : 0;
  wait_for_earlier_kernels();

  float totals[kPasses] = {};
  EAVES_UNROLL
  for (int pass = 0; pass < kPasses; ++pass) {
    float total = kMaxima >> pass & 1 ? __int_as_float(0xff800000) : 0;
#pragma unroll 4
    for (int turn = 0; turn < turns; ++turn) {
      if (turn * kSplit + part >= end) continue;
      float values[kLanes];
      term(args, row, turn * kSplit + part, totals, pass, values);
      EAVES_LANES(kLanes) total = combine(pass, total, values[lane]);
    }
    totals[pass] = combine_row(pass, total);
  }
#pragma unroll 4
  for (int turn = 0; turn < turns; ++turn)
    if (turn * kSplit + part < end) write_result(args, row, turn * kSplit + part, totals);
}
