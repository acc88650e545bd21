// Any convolution or matrix product as a tiled product of two matrices that exist only as expressions.
// It multiplies in true float32, on any GPU.
//
// Generated: the tiling, rows(), columns(), depth(), left(), right(), and the epilogue.
// kLeftAlongDepth and kRightAlongDepth say which way each operand's elements are adjacent in memory. They end in zeros.

constexpr int kThreadsN = kTileN / kEachN;

/// An operand's tile on its way through registers, so that the next one loads while this one is multiplied.
template <int Width, bool AlongDepth>
struct Stager {
  static constexpr int kEach = Width * kTileK / kThreads;
  using Tile = float[kTileK][Width + 4];
  float values[kEach];

  static DEVICE int across(int i) {
    return AlongDepth ? (i * kThreads + threadIdx.x) / kTileK : (i * kThreads + threadIdx.x) % Width;
  }
  static DEVICE int deep(int i) {
    return AlongDepth ? (i * kThreads + threadIdx.x) % kTileK : (i * kThreads + threadIdx.x) / Width;
  }

  template <class Read>
  DEVICE void read(int first, int k, Read element) {
    EAVES_LANES(kEach) element(first + across(lane), k + deep(lane), values + lane);
  }

  DEVICE void write(Tile& tile) const {
    EAVES_LANES(kEach) tile[deep(lane)][across(lane)] = values[lane];
  }
};

extern "C" __global__ void __launch_bounds__(kThreads) eaves_tiled_product(const Arguments args) {
  using Left = Stager<kTileM, kLeftAlongDepth>;
  using Right = Stager<kTileN, kRightAlongDepth>;
  __shared__ alignas(16) Left::Tile left_tile;
  __shared__ alignas(16) Right::Tile right_tile;
  const KernelScope scope(args);
  wait_for_earlier_kernels();
  if (batches(args) == 0 || rows(args) == 0 || columns(args) == 0) return;

  const int tiles_m = ceil_div(rows(args), kTileM), tiles_n = ceil_div(columns(args), kTileN);
  const int batch = blockIdx.x / tiles_n / tiles_m;
  const int tile_row = blockIdx.x / tiles_n % tiles_m * kTileM, tile_column = blockIdx.x % tiles_n * kTileN;
  const int row = threadIdx.x / kThreadsN * kEachM, column = threadIdx.x % kThreadsN * kEachN;

  Left next_left;
  Right next_right;
  float sums[kEachM][kEachN] = {};
  for (int k = -kTileK; k < depth(args); k += kTileK) {
    next_left.read(tile_row, k + kTileK, [&](int m, int at, float* to) { left(args, batch, m, at, to); });
    next_right.read(tile_column, k + kTileK, [&](int n, int at, float* to) { right(args, batch, n, at, to); });
    if (k >= 0) {
      EAVES_UNROLL
      for (int i = 0; i < kTileK; ++i) {
        const auto a = load<kEachM>(&left_tile[i][row]);
        const auto b = load<kEachN>(&right_tile[i][column]);
        EAVES_UNROLL
        for (int m = 0; m < kEachM; ++m)
          EAVES_LANES(kEachN) sums[m][lane] += element(a, m) * element(b, lane);
      }
    }
    __syncthreads();
    next_left.write(left_tile);
    next_right.write(right_tile);
    __syncthreads();
  }

  EAVES_UNROLL
  for (int m = 0; m < kEachM; ++m) {
    EAVES_UNROLL
    for (int n = 0; n < kEachN; n += kLanes) {
      const int at_row = tile_row + row + m, at_column = tile_column + column + n;
      if (at_row < rows(args) && at_column < columns(args))
        finish(args, batch, at_row, at_column / kLanes, &sums[m][n], fetch(args, batch, at_row, at_column / kLanes));
    }
  }
}
