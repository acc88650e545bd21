// A block's walk through a line of any length in sorted order, a batch at a time, with no memory but its own.
//
// A batch is a bucket sort. The entries that are left are counted in equal parts of their range, one for each thread.
// Those of the first buckets gather in a pool, where each finds its rank among the few that share its bucket.
#pragma once

#include "sort_keys.cuh"

/// A thread's share of a line. `read` gives the entry for a position, or none() to leave it out. A batch takes three
/// passes, so the first few entries stay in registers.
template <class Read>
struct Share {
  static constexpr int kHeld = 4;
  Entry held[kHeld];
  u32 length;
  Read read;

  DEVICE Share(u32 length, Read read) : length(length), read(read) { fetch(0, held); }

  template <class Visit>
  DEVICE void for_each(Visit visit) const {
    EAVES_LANES(kHeld) visit(held[lane]);
    for (u32 first = kHeld * kThreads; first < length; first += kHeld * kThreads) {
      Entry entries[kHeld];
      fetch(first, entries);
      EAVES_LANES(kHeld) visit(entries[lane]);
    }
  }

  DEVICE void fetch(u32 first, Entry* entries) const {
    EAVES_LANES(kHeld) {
      const u32 position = first + lane * kThreads + threadIdx.x;
      entries[lane] = position < length ? read(position) : Entry::none();
    }
  }
};

/// kThreads equal parts of a range of keys or, if that is a single key, of positions.
struct Buckets {
  Entry low;
  bool by_key;
  int shift;

  DEVICE Buckets(const Entry& low, const Entry& high) : low(low), by_key(low.key != high.key) {
    shift = max(__clzll(kThreads - 1) - __clzll(distance(high)), 0);
  }

  DEVICE Key distance(const Entry& entry) const { return by_key ? entry.key - low.key : entry.position - low.position; }
  DEVICE int of(const Entry& entry) const { return distance(entry) >> shift; }
  DEVICE Entry start_of(int bucket) const {
    return by_key ? Entry{low.key + (Key(bucket) << shift), 0} : Entry{low.key, low.position + (u32(bucket) << shift)};
  }
};

struct Batch {
  int size;
  bool is_last;
};

/// It lives in shared memory, and all the block's threads call its functions together.
struct Ranking {
  /// Where a bucket has more than this, another round of finer ones is quicker than ranking within it.
  static constexpr int kCrowd = 48;

  Entry pool[kBatch];
  Entry low, high;  ///< The extremes of keys and of positions, each on their own.
  Entry previous;   ///< The last of the batch before.
  int cursors[kThreads];
  int warp_totals[kThreads / 32];

  /// Calls `place(rank, position)`, on some thread, for each of the next entries in order. It stops soon after `wanted`
  /// of them, or earlier, but not before the first.
  template <class Read, class Place>
  DEVICE Batch next_batch(const Share<Read>& share, bool is_first, int wanted, Place place) {
    const Entry floor = is_first ? Entry() : previous;
    for (Entry ceiling = Entry::none();;) {
      const auto for_each_left = [&](auto visit) {
        share.for_each([&](const Entry& entry) {
          if (entry < ceiling && (is_first || floor < entry)) visit(entry);
        });
      };
      if (!find_extremes(for_each_left)) return {0, true};
      const Buckets buckets(low, high);
      for_each_left([&](const Entry& entry) { atomicAdd(&cursors[buckets.of(entry)], 1); });
      __syncthreads();

      int left;
      const int count = cursors[threadIdx.x], start = cursors[threadIdx.x] = sum_before(count, left);
      const int taken = __syncthreads_count(start < wanted && start + count <= kBatch);
      const bool can_spread = buckets.shift > 0 && taken <= kThreads / 4;
      if (taken == 0 || (can_spread && __syncthreads_or(threadIdx.x < taken && count > kCrowd))) {
        ceiling = buckets.start_of(max(taken, 1));
        continue;
      }
      for_each_left([&](const Entry& entry) {
        if (buckets.of(entry) < taken) pool[atomicAdd(&cursors[buckets.of(entry)], 1)] = entry;
      });
      __syncthreads();
      const int size = cursors[taken - 1];
      rank_pool(buckets, size, place);
      return {size, size == left && !(ceiling < Entry::none())};
    }
  }

  /// Also clears the cursors. False if there are no entries.
  template <class ForEach>
  DEVICE bool find_extremes(ForEach for_each) {
    Entry lowest = Entry::none(), highest = {};
    if (threadIdx.x == 0) low = lowest, high = highest;
    cursors[threadIdx.x] = 0;
    for_each([&](const Entry& entry) {
      lowest = {min(lowest.key, entry.key), min(lowest.position, entry.position)};
      highest = {max(highest.key, entry.key), max(highest.position, entry.position)};
    });
    if (!__syncthreads_or(lowest < Entry::none())) return false;
    widen_range(&low.key, &high.key, lowest.key, highest.key);
    widen_range(&low.position, &high.position, lowest.position, highest.position);
    __syncthreads();
    return true;
  }

  template <class T>
  static DEVICE void widen_range(T* low, T* high, T lowest, T highest) {
    lowest = across_warp(lowest, [](T a, T b) { return min(a, b); });
    highest = across_warp(highest, [](T a, T b) { return max(a, b); });
    if (threadIdx.x % 32 == 0) atomicMin(low, lowest), atomicMax(high, highest);
  }

  /// The sum of the counts of earlier threads, and that of all.
  DEVICE int sum_before(int count, int& total) {
    int running = count;
    EAVES_LANES(5) {
      const int earlier = __shfl_up_sync(~0u, running, 1 << lane);
      if (threadIdx.x % 32 >= 1 << lane) running += earlier;
    }
    if (threadIdx.x % 32 == 31) warp_totals[threadIdx.x / 32] = running;
    __syncthreads();
    const auto add = [](int a, int b) { return a + b; };
    const int of_warp = threadIdx.x % 32 < kThreads / 32 ? warp_totals[threadIdx.x % 32] : 0;
    total = across_warp(of_warp, add);
    return across_warp(threadIdx.x % 32 < threadIdx.x / 32 ? of_warp : 0, add) + running - count;
  }

  /// The cursors are at the ends of their buckets.
  template <class Place>
  DEVICE void rank_pool(const Buckets& buckets, int size, Place place) {
    for (int i = threadIdx.x; i < size; i += kThreads) {
      const Entry entry = pool[i];
      const int bucket = buckets.of(entry), end = cursors[bucket];
      int rank = bucket > 0 ? cursors[bucket - 1] : 0;
      for (int other = rank; other < end; ++other) rank += pool[other] < entry;
      place(rank, entry.position);
      if (rank == size - 1) previous = entry;
    }
    __syncthreads();
  }
};

template <class Read>
DEVICE Share<Read> share_of(u32 length, Read read) {
  return {length, read};
}
