// The positions of the best elements of a few short lines, found by the whole GPU. An element's rank is the number of
// those that beat it. Each block holds its line's keys, and each warp counts for kItems adjacent elements.
//
// Generated: the sizes, Value, Key, kLargest, kLongest, kItems, blocks_per_line(), read_input() and result().

#include "sort_keys.cuh"

/// A warp gives up after any stretch of this many that puts all its elements out of the running.
constexpr int kStretch = 512;

extern "C" __global__ void __launch_bounds__(kThreads) eaves_count_ranks(const Arguments args) {
  __shared__ Key keys[kLongest + kItems];
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  const int line = blockIdx.x / blocks_per_line(args), all = length(args);
  if (!sizes_fit(args)) *args.status = 1;
  if (line >= lines(args) || !sizes_fit(args)) return;

#pragma unroll 8
  for (int position = threadIdx.x; position < all; position += kThreads) {
    Value value;
    read_input(args, line, position, &value);
    keys[position] = kLargest ? ~ascending_key(value) : ascending_key(value);
  }
  __syncthreads();

  const int first = (blockIdx.x % blocks_per_line(args) * kThreads + threadIdx.x) / 32 * kItems;
  if (first >= all) return;
  Entry own[kItems];
  EAVES_LANES(kItems) own[lane] = {keys[first + lane], u32(first + lane)};

  int ranks[kItems] = {};
  for (int start = 0; start < all; start += kStretch) {
    const int end = min(start + kStretch, all);
    int beaten[kItems] = {};
    const auto count = [&](auto beats) {
#pragma unroll 8
      for (int position = start + threadIdx.x % 32; position < end; position += 32)
        EAVES_LANES(kItems) beaten[lane] += beats(Entry{keys[position], u32(position)}, own[lane]);
    };
    if (end <= first)
      count([](const Entry& a, const Entry& b) { return a.key <= b.key; });
    else if (start > first)
      count([](const Entry& a, const Entry& b) { return a.key < b.key; });
    else
      count([](const Entry& a, const Entry& b) { return a < b; });

    bool is_wanted = false;
    EAVES_LANES(kItems) {
      ranks[lane] += across_warp(beaten[lane], [](int a, int b) { return a + b; });
      is_wanted |= ranks[lane] < wanted(args);
    }
    if (!is_wanted) return;
  }
  EAVES_LANES(kItems) {
    if (threadIdx.x % 32 == lane && first + lane < all && ranks[lane] < wanted(args))
      *result(args, line, ranks[lane]) = first + lane;
  }
}
