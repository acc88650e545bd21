// Attention in one launch, whose scores never leave the registers. A warp takes 16 queries through the keys, kTileKeys
// at a time, and rescales what it has summed whenever a row's maximum grows.
//
// Generated: the sizes, score(), weigh_row(), the epilogue, and queries(), keys() and values(). With EAVES_IN_PLACE
// those three point to their vectors, and otherwise they compute them.

#include "mma.cuh"

constexpr int kTileRows = kThreads / 2;
constexpr int kPaddedDepth = ceil_div(kDepth, 16) * 16, kPaddedWidth = ceil_div(kWidth, 16) * 16;

/// The further vector in each line spreads eight lines over all banks.
template <int Lines, int Length>
using Tile = Element[Lines][Length + kVector];

struct SharedMemory {
  Tile<kTileRows, kPaddedDepth> queries;
  struct {
    Tile<kTileKeys, kPaddedDepth> keys;
    Tile<kTileKeys, kPaddedWidth> values;
  } stages[kStages];
};

/// Brings the lines from `first` on into a tile. Zeros follow line `end` and element `Length`.
template <int Length, int Lines, int Pitch, class Source>
DEVICE void stage(Element (&tile)[Lines][Pitch], int first, int end, Source source) {
  constexpr int kInLine = Pitch / kVector - 1;
  EAVES_LANES(ceil_div(Lines * kInLine, kThreads)) {
    const u32 line = (lane * kThreads + threadIdx.x) / kInLine, group = (lane * kThreads + threadIdx.x) % kInLine;
    if (Lines * kInLine % kThreads != 0 && line >= Lines) break;
    const bool inside = first + line < end && group * kVector < Length;
#if EAVES_IN_PLACE
    copy_async(&tile[line][group * kVector], source(inside ? first + line : 0, inside ? group : 0), inside);
#else
    float vector[kVector] = {};
    if (inside) source(first + line, group, vector);
    store_operands(&tile[line][group * kVector], vector);
#endif
  }
}

DEVICE float exponential(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
}

/// A warp's 16 queries. A thread has two of their rows, its halves, and two adjacent columns of every eight.
struct Strip {
  using Scores = float[kTileKeys / 8][4];

  const Arguments& args;
  int batch, first_row;
  float largest[2] = {__int_as_float(0xff800000), __int_as_float(0xff800000)};
  float totals[2] = {};  ///< Of this thread's columns alone, until the end.
  float sums[kPaddedWidth / 8][4] = {};

  static DEVICE int thread() { return threadIdx.x % 32; }
  DEVICE int row(int half) const { return first_row + 8 * half + thread() / 4; }

  DEVICE void multiply_keys(const Tile<kTileRows, kPaddedDepth>& queries, const Tile<kTileKeys, kPaddedDepth>& keys,
                            Scores& scores) const {
    EAVES_UNROLL
    for (int deep = 0; deep < kPaddedDepth; deep += kSliceK) {
      const int line = thread() % 16, place = deep + thread() / 16 * kVector;
      const Fragment rows = load_matrices(&queries[threadIdx.x / 32 * 16 + line][place]);
      EAVES_UNROLL
      for (int n = 0; n < kTileKeys / 16; ++n) {
        const Fragment columns = load_matrices(&keys[16 * n + line][place]);
        EAVES_LANES(2) multiply(scores[2 * n + lane], rows, columns, lane);
      }
    }
  }

  /// Keys past the last get no weight. Queries past the last repeat it, and are not stored.
  template <bool IsRagged>
  DEVICE void turn_into_logits(int first_key, Scores& scores) const {
    EAVES_UNROLL
    for (int n = 0; n < kTileKeys / 8; ++n) {
      EAVES_LANES(4 / kScoreLanes) {
        const int place = lane * kScoreLanes, column = first_key + 8 * n + thread() % 4 * 2 + place % 2;
        const bool inside = !IsRagged || column < columns(args);
        float* logits = scores[n] + place;
        score(args, batch, min(row(place / 2), rows(args) - 1), inside ? u32(column) / kScoreLanes : 0, logits);
        if (!inside) logits[0] = logits[kScoreLanes - 1] = __int_as_float(0xff800000);
      }
    }
  }

  DEVICE void turn_into_powers(int half, Scores& scores) {
    float top = largest[half];
    EAVES_LANES(kTileKeys / 4) top = fmaxf(top, scores[lane / 2][2 * half + lane % 2]);
    EAVES_LANES(2) top = fmaxf(top, __shfl_xor_sync(~0u, top, 1 << lane));
    // While all keys so far are masked, their powers are 0 and not NaN.
    const float shift = top == __int_as_float(0xff800000) ? 0 : top;
    if (kStages > 1) {
      const float decay = exponential(largest[half] - shift);
      totals[half] *= decay;
      EAVES_LANES(kPaddedWidth / 4) sums[lane / 2][2 * half + lane % 2] *= decay;
    }
    largest[half] = top;
    EAVES_LANES(kTileKeys / 4) {
      float& power = scores[lane / 2][2 * half + lane % 2];
      totals[half] += power = exponential(power - shift);
    }
  }

  /// The powers are already laid out as a left operand. In TF32 that takes the keys of a slice in another order, the
  /// even ones first.
  DEVICE void multiply_values(const Scores& powers, const Tile<kTileKeys, kPaddedWidth>& values) {
    EAVES_UNROLL
    for (int key = 0; key < kTileKeys; key += kSliceK) {
      Fragment rows;
      EAVES_LANES(4) {
        const float* pair = powers[key / 8 + (kTf32 ? 0 : lane / 2)] + lane % 2 * 2;
        rows.words[lane] =
            kTf32 ? __float_as_uint(round_to_tf32(pair[lane / 2])) : pack_pair<Element>(pair[0], pair[1]);
      }
      EAVES_UNROLL
      for (int n = 0; n < kPaddedWidth / 16; ++n) {
        Fragment columns;
        if (kTf32) {
          EAVES_LANES(4)
            columns.words[lane] = reinterpret_cast<const u32&>(
                values[key + thread() % 4 * 2 + lane / 2][16 * n + lane % 2 * 8 + thread() / 4]);
        } else {
          columns =
              load_transposed_matrices(&values[key + thread() / 16 * 8 + thread() % 8][16 * n + thread() / 8 % 2 * 8]);
        }
        EAVES_LANES(2) multiply(sums[2 * n + lane], rows, columns, lane);
      }
    }
  }

  DEVICE void finish_row(int half) {
    float total = totals[half];
    EAVES_LANES(2) total += __shfl_xor_sync(~0u, total, 1 << lane);
    if (row(half) >= rows(args)) return;
    // The weights add up to 1 or NaN, which the model may replace by 0. A row without keys sums nothing.
    float weight = columns(args) == 0 ? 0 : total > 0 ? 1 : __int_as_float(0x7fc00000);
    if (columns(args) > 0) weigh_row(args, batch, row(half), &weight);
    const float scale = 1 / total;
    EAVES_UNROLL
    for (int n = 0; n < ceil_div(kWidth, 8); ++n) {
      float pair[2];
      EAVES_LANES(2) pair[lane] = weight == 0 ? 0 : sums[n][2 * half + lane] * scale;
      EAVES_LANES(2 / kLanes) {
        const int group = (8 * n + thread() % 4 * 2) / kLanes + lane;
        if (group * kLanes < kWidth)
          finish(args, batch, row(half), group, pair + lane, fetch(args, batch, row(half), group));
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerProcessor) eaves_attention(const Arguments args) {
  extern __shared__ Access<16> memory[];
  SharedMemory& shared = *reinterpret_cast<SharedMemory*>(memory);
  const KernelScope scope(args);
  const u32 tiles = max(ceil_div(rows(args), kTileRows), 1);
  const int batch = blockIdx.x / tiles, first_row = blockIdx.x % tiles * kTileRows;
  wait_for_earlier_kernels();
  if (batches(args) == 0 || rows(args) == 0) return;

  const auto stage_keys = [&](int first) {
    auto& to = shared.stages[first / kTileKeys % kStages];
    stage<kDepth>(to.keys, first, columns(args), [&](auto... place) { return keys(args, batch, place...); });
    stage<kWidth>(to.values, first, columns(args), [&](auto... place) { return values(args, batch, place...); });
    commit_copies();
  };
  stage<kDepth>(shared.queries, first_row, rows(args), [&](auto... place) { return queries(args, batch, place...); });
  stage_keys(0);

  Strip strip{args, batch, first_row + int(threadIdx.x / 32 * 16)};
#pragma unroll 1
  for (int first = 0; first < columns(args); first += kTileKeys) {
    wait_for_copies<0>();
    __syncthreads();
    if (kStages > 1 && first + kTileKeys < columns(args)) stage_keys(first + kTileKeys);
    if (strip.first_row >= rows(args)) continue;

    const auto& tile = shared.stages[first / kTileKeys % kStages];
    Strip::Scores scores = {};
    strip.multiply_keys(shared.queries, tile.keys, scores);
    if (first + kTileKeys <= columns(args))
      strip.turn_into_logits<false>(first, scores);
    else
      strip.turn_into_logits<true>(first, scores);
    EAVES_LANES(2) strip.turn_into_powers(lane, scores);
    strip.multiply_values(scores, tile.values);
  }
  wait_for_copies<0>();
  EAVES_LANES(2) strip.finish_row(lane);
}
