// All steps of a recurrent layer in one launch. A cluster of blocks advances kRows sequences, a warp one unit of them
// at a time. The states pass from step to step through the result, and only the cluster waits for itself in between.
//
// Generated: the sizes, Total, read_first_state(), read_weights(), advance() and result().

constexpr int kWarps = kCluster * kThreads / 32;

DEVICE void wait_for_all_units() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#else
  __syncthreads();
#endif
}

DEVICE void advance_unit(const Arguments& args, int step, int first_row, int unit) {
  const int part = threadIdx.x % 32, rows = least(batch(args) - first_row, kRows);
  Total sums[kRows][kGates] = {};
#pragma unroll 4
  for (int other = part; other < units(args); other += 32) {
    Total weights[kGates];
    read_weights(args, unit, other, weights);
    EAVES_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Total state = row < rows ? widen(*result(args, step, 0, first_row + row, other)) : 0;
      EAVES_LANES(kGates) sums[row][lane] += state * weights[lane];
    }
  }

  // Thread r of the warp finishes row r.
  Total own[kGates], states[kStates], next[kStates];
  EAVES_UNROLL
  for (int row = 0; row < kRows; ++row) {
    EAVES_LANES(kGates) {
      EAVES_UNROLL
      for (int distance = 16; distance > 0; distance /= 2)
        sums[row][lane] += __shfl_xor_sync(~0u, sums[row][lane], distance);
      if (part == row) own[lane] = sums[row][lane];
    }
  }
  if (part >= rows) return;
  EAVES_LANES(kStates) states[lane] = widen(*result(args, step, lane, first_row + part, unit));
  advance(args, step, first_row + part, unit, states, own, next);
  EAVES_LANES(kStates) store<1>(result(args, step + 1, lane, first_row + part, unit), next + lane);
}

extern "C" __global__ void __launch_bounds__(kThreads) EAVES_CLUSTER eaves_recurrence(const Arguments args) {
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  const int first_row = blockIdx.x / kCluster * kRows, thread = blockIdx.x % kCluster * kThreads + threadIdx.x;
  if (!sizes_fit(args)) *args.status = 1;
  if (first_row >= batch(args) || !sizes_fit(args)) return;

  for (int row = first_row; row < least(first_row + kRows, batch(args)); ++row) {
    for (int unit = thread; unit < units(args); unit += 32 * kWarps) {
      Total states[kStates];
      read_first_state(args, row, unit, states);
      EAVES_LANES(kStates) store<1>(result(args, 0, lane, row, unit), states + lane);
    }
  }
  for (int step = 0; step < steps(args); ++step) {
    wait_for_all_units();
    for (int unit = thread / 32; unit < units(args); unit += kWarps) advance_unit(args, step, first_row, unit);
  }
}
