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

  const auto share = share_of(length(args), [&](u32 position) {
    Value value;
    read_input(args, line, position, &value);
    return Entry{Key(kLargest ? ~ascending_key(value) : ascending_key(value)), position};
  });
  for (int done = 0; done < wanted(args);) {
    const auto place = [&](int rank, u32 position) {
      if (done + rank < wanted(args)) *result(args, line, done + rank) = position;
    };
    done += ranking.next_batch(share, done == 0, wanted(args) - done, place).size;
  }
}
