// The positions of the best elements of each line, a block to a line. Taking all of them is a sort.
//
// Generated: the sizes, Value, Key, kLargest, read_input() and result().

#include "ranking.cuh"

extern "C" __global__ void __launch_bounds__(kThreads) eaves_top_k(const Arguments args) {
  __shared__ Ranking ranking;
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  const int line = blockIdx.x;
  if (!sizes_fit(args)) *args.status = 1;
  if (line >= lines(args) || !sizes_fit(args)) return;

  for (i64 done = 0; done < wanted(args); done += kBatch) {
    const int count = ranking.next_batch(done == 0, length(args), [&](u32 position) {
      Value value;
      read_input(args, line, position, &value);
      return Entry{Key(kLargest ? ~ascending_key(value) : ascending_key(value)), position};
    });
    for (int i = threadIdx.x; i < count && done + i < wanted(args); i += kThreads)
      *result(args, line, done + i) = ranking.pool[i].position;
  }
}
