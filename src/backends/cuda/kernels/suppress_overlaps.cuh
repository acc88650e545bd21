// Greedy non-maximum suppression, a block for each image and class. It takes the boxes best first, one to a thread, and
// tests each against those kept from earlier batches, and then against the better ones of its own.
//
// Generated: the sizes, read_score(), read_corners(), the three limits, and result().

using Key = u32;
constexpr int kBatch = kThreads, kPool = 4 * kThreads, kWarps = kThreads / 32;
constexpr int kNearBoxes = 1024;  // The kept boxes that stay in shared memory. Later ones are read again.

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

  DEVICE bool overlaps(const Box& other, float most) const {
    const float height = maximum(minimum(bottom, other.bottom) - maximum(top, other.top), 0.0f);
    const float width = maximum(minimum(right, other.right) - maximum(left, other.left), 0.0f);
    const float shared = __fmul_rn(height, width);
    return (shared > 0 ? shared / (area() + other.area() - shared) : 0) > most;
  }
};

/// A bit for each thread, in shared memory.
struct Votes {
  u32 words[kWarps];

  DEVICE void cast(bool vote) {
    const u32 word = __ballot_sync(~0u, vote);
    if (threadIdx.x % 32 == 0) words[threadIdx.x / 32] = word;
    __syncthreads();
  }

  DEVICE int before(int thread) const {
    int count = 0;
    EAVES_LANES(kWarps) count += __popc(words[lane] & ((u64(1) << min(max(thread - 32 * lane, 0), 32)) - 1));
    return count;
  }
};

/// Leaves in `votes` which of the batch's living boxes no better survivor hides. Each round settles at least the best
/// box in doubt, and in practice nearly all.
DEVICE bool survives(bool is_alive, const Box* batch, float most_overlap, Votes& votes) {
  votes.cast(is_alive);
  u32 rivals[kWarps] = {};
  EAVES_LANES(kWarps) {
    for (u32 left = is_alive ? votes.words[lane] : 0; left != 0; left &= left - 1) {
      const int bit = __ffs(left) - 1;
      if (32 * lane + bit >= threadIdx.x) break;
      rivals[lane] |= u32(batch[threadIdx.x].overlaps(batch[32 * lane + bit], most_overlap)) << bit;
    }
  }
  for (bool stays = is_alive;; votes.cast(stays)) {
    const bool stayed = stays;
    stays = is_alive;
    EAVES_LANES(kWarps) stays &= (rivals[lane] & votes.words[lane]) == 0;
    if (!__syncthreads_or(stays != stayed)) return stays;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) eaves_suppress_overlaps(const Arguments args) {
  __shared__ Ranking ranking;
  __shared__ Box batch[kBatch], near[kNearBoxes];
  __shared__ Votes votes;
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

  int kept = 0;
  for (int count = kBatch, batches = 0; count == kBatch && kept < most; ++batches) {
    count = ranking.next_batch(batches == 0, length(args), [&](u32 box) {
      float score;
      read_score(args, line, box, &score);
      return score == score && !(score <= least_score) ? Entry{~ascending_key(score), box} : Entry::none();
    });
    bool is_alive = threadIdx.x < count;
    const u32 position = is_alive ? ranking.pool[threadIdx.x].position : 0;
    const Box box = batch[threadIdx.x] = is_alive ? Box::read(args, line, position) : Box{};
    for (int i = 0; i < kept && is_alive; ++i)
      is_alive = !box.overlaps(i < kNearBoxes ? near[i] : Box::read(args, line, *result(args, line, i)), most_overlap);

    is_alive = survives(is_alive, batch, most_overlap, votes);
    const int place = kept + votes.before(threadIdx.x);
    if (is_alive && place < most) *result(args, line, place) = position;
    if (is_alive && place < kNearBoxes) near[place] = box;
    kept = min(kept + votes.before(kThreads), most);
  }
  for (int place = kept + threadIdx.x; place < capacity(args); place += kThreads) *result(args, line, place) = -1;
}
