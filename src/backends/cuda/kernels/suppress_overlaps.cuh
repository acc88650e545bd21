// Greedy non-maximum suppression, a block for each image and class. It takes the boxes best first, a slice at a time.
// All warps test a slice against itself and against the boxes kept so far, and then one warp picks its survivors.
//
// Generated: the sizes, kBatch, read_score(), read_corners(), the three limits, and result().

using Key = u32;
constexpr int kSlice = 128, kWords = kSlice / 32;
constexpr int kNearBoxes = 512;  // The kept boxes that stay in shared memory. Later ones are read again.

#include "ranking.cuh"

/// It rounds as the host does, with no fused multiply-add, so that both keep the same boxes.
struct alignas(16) Box {
  float top, left, bottom, right;

  static DEVICE Box read(const Arguments& args, int line, int box) {
    float corners[4];
    read_corners(args, line, box, 0, corners);
    const bool upright = !(corners[2] < corners[0]), forward = !(corners[3] < corners[1]);
    return {upright ? corners[0] : corners[2], forward ? corners[1] : corners[3], upright ? corners[2] : corners[0],
            forward ? corners[3] : corners[1]};
  }

  DEVICE float area() const { return __fmul_rn(bottom - top, right - left); }

  /// Only a close call takes the division.
  DEVICE bool overlaps(const Box& other, float most) const {
    const float height = maximum(minimum(bottom, other.bottom) - maximum(top, other.top), 0.0f);
    const float width = maximum(minimum(right, other.right) - maximum(left, other.left), 0.0f);
    const float shared = __fmul_rn(height, width), both = area() + other.area() - shared;
    const float excess = shared - most * both;
    if (fabsf(excess) > 1e-6f * both + 1e-30f) return excess > 0;
    return (shared > 0 ? shared / both : 0) > most;
  }
};

/// What the tests of a slice find, in shared memory.
struct Findings {
  bool is_hidden[kSlice];      ///< By a box of an earlier slice.
  u32 rivals[kWords][kSlice];  ///< A bit for each better box of this one that would hide it.

  template <class KeptBox>
  DEVICE void test(const Box* slice, int count, KeptBox kept_box, int kept, float most_overlap) {
    constexpr int kItems = 4;
    const int bit = threadIdx.x % 32;
    for (int first = threadIdx.x / 32 * kItems; first < count; first += kThreads / 32 * kItems) {
      Box own[kItems];
      bool hidden[kItems] = {};
      EAVES_LANES(kItems) own[lane] = slice[min(first + lane, count - 1)];
      for (int i = bit; i < kept; i += 32) {
        const Box other = kept_box(i);
        EAVES_LANES(kItems) hidden[lane] |= own[lane].overlaps(other, most_overlap);
      }
      EAVES_LANES(kItems) {
        const bool by_any = __any_sync(~0u, hidden[lane]);
        if (bit == 0) is_hidden[first + lane] = by_any;
      }
      for (int word = 0; word <= first / 32; ++word) {
        const Box other = slice[min(32 * word + bit, count - 1)];
        EAVES_LANES(kItems) {
          const bool hides = own[lane].overlaps(other, most_overlap) && 32 * word + bit < first + lane;
          const u32 hiders = __ballot_sync(~0u, hides);
          if (bit == 0) rivals[word][first + lane] = hiders;
        }
      }
    }
  }

  /// For one warp. Calls `keep(place, box)` for the survivors, counting on from `kept`, and returns the new count.
  template <class Keep>
  DEVICE int pick(int count, int kept, Keep keep) const {
    u32 survivors[kWords];
    EAVES_UNROLL
    for (int word = 0; word < kWords; ++word) {
      const int box = 32 * word + threadIdx.x;
      bool is_alive = box < count && !is_hidden[box];
      EAVES_LANES(word) is_alive = is_alive && (rivals[lane][box] & survivors[lane]) == 0;
      // Each round settles at least the best box in doubt, and in practice nearly all.
      u32 guess = __ballot_sync(~0u, is_alive);
      do {
        survivors[word] = guess;
        guess = __ballot_sync(~0u, is_alive && (rivals[word][box] & guess) == 0);
      } while (guess != survivors[word]);
      if (guess >> threadIdx.x & 1) keep(kept + __popc(guess & ((1u << threadIdx.x) - 1)), box);
      kept += __popc(guess);
    }
    return kept;
  }
};

extern "C" __global__ void __launch_bounds__(kThreads) eaves_suppress_overlaps(const Arguments args) {
  __shared__ Ranking ranking;
  __shared__ Findings findings;
  __shared__ Box boxes[kBatch], near[kNearBoxes];
  __shared__ u32 positions[kBatch];
  __shared__ int tally;
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  const int line = blockIdx.x;
  if (!sizes_fit(args)) *args.status = 1;
  if (line >= lines(args) || !sizes_fit(args)) return;

  int most;
  float most_overlap, least_score;
  read_most(args, &most);
  read_most_overlap(args, &most_overlap);
  read_least_score(args, &least_score);
  const auto share = share_of(length(args), [&](u32 box) {
    float score;
    read_score(args, line, box, &score);
    return score == score && !(score <= least_score) ? Entry{~ascending_key(score), box} : Entry::none();
  });
  const auto kept_box = [&](int i) { return i < kNearBoxes ? near[i] : Box::read(args, line, *result(args, line, i)); };

  int kept = 0;
  for (Batch batch = {0, false}; !batch.is_last && kept < most;) {
    batch = ranking.next_batch(share, batch.size == 0, kBatch, [&](int rank, u32 box) {
      positions[rank] = box;
      boxes[rank] = Box::read(args, line, box);
    });
    for (int first = 0; first < batch.size && kept < most; first += kSlice) {
      const int count = min(batch.size - first, kSlice);
      findings.test(boxes + first, count, kept_box, kept, most_overlap);
      __syncthreads();
      if (threadIdx.x < 32) {
        const int picked = findings.pick(count, kept, [&](int place, int box) {
          if (place < most) *result(args, line, place) = positions[first + box];
          if (place < kNearBoxes) near[place] = boxes[first + box];
        });
        if (threadIdx.x == 0) tally = picked;
      }
      __syncthreads();
      kept = min(tally, most);
    }
  }
  for (int place = kept + threadIdx.x; place < capacity(args); place += kThreads) *result(args, line, place) = -1;
}
