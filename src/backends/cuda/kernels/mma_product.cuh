// Any contraction on the tensor cores of Turing and later, as a tiled product of two matrices that exist only as
// expressions. It serves products of two activations, and the layers that no other kernel takes, such as 3-D ones.
//
// Generated: the tiling, Element, batches(), rows(), columns(), depth(), left(), right(), and the epilogue.
// kLeftAlongDepth and kRightAlongDepth say which way each operand's vectors lie. They end in zeros.

#include "mma.cuh"

constexpr int kWarpsN = kThreads / 32 / kWarpsM, kWarpM = kTileM / kWarpsM, kWarpN = kTileN / kWarpsN;

/// An operand's tile in shared memory, in the order of its vectors. The padding spreads eight lines over all banks.
template <int Width, bool AlongDepth>
struct alignas(16) Tile {
  static constexpr int kLength = AlongDepth ? kTileK : Width, kLines = Width * kTileK / kLength;
  Element elements[kLines][kLength + (AlongDepth ? kVector : 8)];

  DEVICE Fragment fragment(int across, int deep) const {
    const int thread = threadIdx.x % 32;
    Fragment fragment;
    u32* words = fragment.words;
    if (kTf32 && !AlongDepth) {
      EAVES_LANES(4)
        words[lane] = reinterpret_cast<const u32&>(
            elements[deep + lane / 2 * 4 + thread % 4][across + lane % 2 * 8 + thread / 4]);
      return fragment;
    }
    return AlongDepth
               ? load_matrices(&elements[across + thread % 16][deep + thread / 16 * kVector])
               : load_transposed_matrices(&elements[deep + thread / 16 * 8 + thread % 8][across + thread / 8 % 2 * 8]);
  }
};

/// A thread's share of a tile on its way through registers, so that the next tile loads while this one is multiplied.
template <int Width, bool AlongDepth>
struct Stager {
  using Target = Tile<Width, AlongDepth>;
  static constexpr int kInLine = Target::kLength / kVector, kVectors = Target::kLines * kInLine,
                       kEach = ceil_div(kVectors, kThreads);
  float values[kEach][kVector];

  static DEVICE int line(int i) { return (i * kThreads + threadIdx.x) / kInLine; }
  static DEVICE int place(int i) { return (i * kThreads + threadIdx.x) % kInLine; }
  static DEVICE bool exists(int i) { return kVectors % kThreads == 0 || line(i) < Target::kLines; }

  template <class Read>
  DEVICE void read(int first, int k, Read vector) {
    EAVES_LANES(kEach) {
      if (!exists(lane)) break;
      if (AlongDepth)
        vector(first + line(lane), k / kVector + place(lane), values[lane]);
      else
        vector(first / kVector + place(lane), k + line(lane), values[lane]);
    }
  }

  DEVICE void write(Target& tile) {
    EAVES_UNROLL
    for (int i = 0; i < kEach && exists(i); ++i) {
      store_operands(&tile.elements[line(i)][place(i) * kVector], values[i]);
    }
  }
};

struct Stage {
  Tile<kTileM, kLeftAlongDepth> left;
  Tile<kTileN, kRightAlongDepth> right;
};

using Strip = float[16][kWarpN + 8];
using StripSums = float[kWarpN / 8][4];

/// Passes a warp's 16 rows through shared memory, so that each thread finishes adjacent columns.
DEVICE void finish_strip(const Arguments& args, int batch, int first_row, int first_column, const StripSums& sums,
                         Strip& strip) {
  constexpr int kInRow = kWarpN / kLanes;
  const int thread = threadIdx.x % 32;
  __syncwarp();
  EAVES_LANES(kWarpN / 4)
    store<2>(&strip[thread / 4 + lane % 2 * 8][lane / 2 * 8 + thread % 4 * 2], sums[lane / 2] + lane % 2 * 2);
  __syncwarp();
#pragma unroll 4
  for (int i = thread; i < 16 * kInRow; i += 32) {
    const int row = first_row + i / kInRow, vector = first_column / kLanes + i % kInRow;
    if (row >= rows(args) || vector * kLanes >= columns(args)) continue;
    const auto loaded = load<kLanes>(&strip[i / kInRow][i % kInRow * kLanes]);
    float totals[kLanes];
    EAVES_LANES(kLanes) totals[lane] = element(loaded, lane);
    finish(args, batch, row, vector, totals, fetch(args, batch, row, vector));
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) eaves_mma_product(const Arguments args) {
  __shared__ union {
    Stage stages[2];
    Strip strips[kThreads / 32];
  } shared;
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  if (batches(args) == 0 || rows(args) == 0 || columns(args) == 0) return;

  const int tiles_m = ceil_div(rows(args), kTileM), tiles_n = ceil_div(columns(args), kTileN);
  const int batch = blockIdx.x / tiles_n / tiles_m, warp = threadIdx.x / 32;
  const int tile_row = blockIdx.x / tiles_n % tiles_m * kTileM, tile_column = blockIdx.x % tiles_n * kTileN;
  const int row = warp / kWarpsN * kWarpM, column = warp % kWarpsN * kWarpN;

  Stager<kTileM, kLeftAlongDepth> next_left;
  Stager<kTileN, kRightAlongDepth> next_right;
  const auto read = [&](int k) {
    next_left.read(tile_row, k, [&](int across, int deep, float* to) { left(args, batch, across, deep, to); });
    next_right.read(tile_column, k, [&](int across, int deep, float* to) { right(args, batch, across, deep, to); });
  };

  StripSums sums[kWarpM / 16] = {};
  read(0);
#pragma unroll 1
  for (int k = 0; k < depth(args); k += kTileK) {
    Stage& stage = shared.stages[k / kTileK % 2];
    next_left.write(stage.left);
    next_right.write(stage.right);
    __syncthreads();
    read(k + kTileK);
    EAVES_UNROLL
    for (int deep = 0; deep < kTileK; deep += kSliceK) {
      Fragment columns[kWarpN / 16];
      EAVES_LANES(kWarpN / 16) columns[lane] = stage.right.fragment(column + 16 * lane, deep);
      EAVES_UNROLL
      for (int m = 0; m < kWarpM / 16; ++m) {
        const Fragment rows = stage.left.fragment(row + 16 * m, deep);
        EAVES_LANES(kWarpN / 8) multiply(sums[m][lane], rows, columns[lane / 2], lane % 2);
      }
    }
  }
  __syncthreads();
  EAVES_LANES(kWarpM / 16)
    finish_strip(args, batch, tile_row + row + 16 * lane, tile_column + column, sums[lane], shared.strips[warp]);
}
