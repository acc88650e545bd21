// Running sums or products. kSplit threads share a line, kItems adjacent elements each at a time, and combine in a
// fixed order.
//
// Generated: the sizes, Total, identity(), combine(), read_input() and result().

extern "C" __global__ void __launch_bounds__(kThreads) eaves_scan(const Arguments args) {
  __shared__ Total partials[kThreads];
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  const int part = threadIdx.x % kSplit;
  const i64 line = i64(blockIdx.x) * (kThreads / kSplit) + threadIdx.x / kSplit;

  Total carried = identity();
  for (i64 first = part * kItems; first - part * kItems < length(args); first += kSplit * kItems) {
    const auto exists = [&](int item) { return line < lines(args) && first + item < length(args); };
    Total totals[kItems];
    EAVES_LANES(kItems) {
      totals[lane] = identity();
      if (exists(lane)) read_input(args, line, first + lane, totals + lane);
    }
    EAVES_LANES(kItems - 1) totals[lane + 1] = combine(totals[lane], totals[lane + 1]);

    Total before = carried, running = totals[kItems - 1];
    if (kSplit > 1) {
      for (int distance = 1; distance <= kSplit; distance *= 2) {
        __syncthreads();
        partials[threadIdx.x] = running;
        __syncthreads();
        if (part >= distance) running = combine(partials[threadIdx.x - distance], running);
      }
      if (part > 0) before = combine(carried, partials[threadIdx.x - 1]);
      running = partials[threadIdx.x - part + kSplit - 1];
    }
    carried = combine(carried, running);

    EAVES_LANES(kItems) {
      const Total total = combine(before, totals[lane]);
      if (exists(lane)) store<1>(result(args, line, first + lane), &total);
    }
  }
}
