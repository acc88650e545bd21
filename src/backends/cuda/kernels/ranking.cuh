// A block's walk through a line of any length in sorted order, kBatch elements at a time, with no memory but its own.
//
// Each batch takes one pass over the line. Elements that may belong to it gather in a pool. Whenever that fills, it is
// sorted and cut back to kBatch, which raises the bar for the rest: so few sorts are needed, however long the line.
#pragma once

/// Unsigned integers that ascend as the values do. NaN is the largest, and the two zeros are equal.
template <class Integer>
DEVICE Key ascending_key(Integer value) {
  return Key(value) ^ (Integer(-1) < 0 ? Key(1) << (8 * sizeof(Key) - 1) : 0);
}

DEVICE Key ascending_key(float value) {
  const u32 bits = __float_as_uint(value == 0 ? 0.0f : value);
  return value != value ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
}

DEVICE Key ascending_key(double value) {
  const u64 bits = __double_as_longlong(value == 0 ? 0.0 : value);
  return value != value ? ~0ull : bits >> 63 ? ~bits : bits | 1ull << 63;
}

/// No two are equal, so the order in which threads add them to the pool leaves no trace.
struct alignas(2 * sizeof(Key)) Entry {
  Key key;
  u32 position;

  static DEVICE Entry none() { return {Key(~Key(0)), ~0u}; }
  DEVICE bool operator<(const Entry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

static_assert(kBatch + kThreads <= kPool, "the pool has room for one more element from each thread");

/// It lives in shared memory, and all the block's threads call its functions together.
struct Ranking {
  Entry pool[kPool];
  int filled;

  /// Replaces the batch at the start of the pool by the next one, and returns its size. `read` gives the entry for a
  /// position, or none() to leave it out. Only a full batch has a next one.
  template <class Read>
  DEVICE int next_batch(bool is_first, u32 length, Read read) {
    constexpr int kInFlight = 4;
    const Entry previous = is_first ? Entry::none() : pool[kBatch - 1];
    Entry bar = Entry::none();
    int count = cut_to(0);
    for (u32 first = 0; first < length; first += kInFlight * kThreads) {
      Entry entries[kInFlight];
      EAVES_LANES(kInFlight) {
        const u32 position = first + lane * kThreads + threadIdx.x;
        entries[lane] = position < length ? read(position) : Entry::none();
      }
      EAVES_LANES(kInFlight) {
        if (count + kThreads > kPool) {
          sort(count);
          bar = pool[kBatch - 1];
          count = cut_to(kBatch);
        }
        const bool joins = entries[lane] < bar && (is_first || previous < entries[lane]);
        if (joins) pool[atomicAdd(&filled, 1)] = entries[lane];
        count += __syncthreads_count(joins);
      }
    }
    sort(count);
    return least(count, kBatch);
  }

  DEVICE int cut_to(int count) {
    if (threadIdx.x == 0) filled = count;
    __syncthreads();
    return count;
  }

  /// A bitonic network in which every comparison ascends, so that the places from `count` on need not exist.
  __device__ void sort(int count) {
    for (int size = 2; size / 2 < count; size *= 2) {
      for (int stride = size / 2; stride > 0; stride /= 2) {
        for (int pair = threadIdx.x; pair < count; pair += kThreads) {
          const int low = 2 * pair - (pair & (stride - 1)), high = low ^ (2 * stride == size ? size - 1 : stride);
          if (high >= count) continue;
          const Entry a = pool[low], b = pool[high];
          if (b < a) pool[low] = b, pool[high] = a;
        }
        __syncthreads();
      }
    }
  }
};
