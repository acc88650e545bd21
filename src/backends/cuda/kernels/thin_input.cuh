// A convolution of at most four channels, such as a network's first, on mma.sync. It reads the image in any layout and
// type, through an expression, so no conversion runs before it.
//
// A block keeps the weights in shared memory and walks over tiles of kTileY by kTileX pixels. It stages each tile's
// patch with four channels to a pixel. One tap is then a quarter of the product's depth, and a single shared-memory
// load gives a thread its whole share of an operand row.
//
// An 8-bit layer multiplies in FP16 here, which holds its operands exactly. So few channels gain nothing from less.
//
// Generated: the geometry, Element, read_input(), and EAVES_ENDING, the file that says where tiles lie and what becomes
// of their sums.

#include "mma.cuh"
#include "sums.cuh"

constexpr int kTaps = kFilterY * kFilterX, kSteps = ceil_div(kTaps, 4), kWarps = kThreads / 32;
constexpr int kPatchY = (kTileY - 1) * kStrideY + (kFilterY - 1) * kDilationY + 1;
constexpr int kPatchX = (kTileX - 1) * kStrideX + (kFilterX - 1) * kDilationX + 1;
constexpr int kStripsPerWarp = 2;  // Of 16 pixels. They share each load of weights.

/// Four channels of one pixel, or of one filter at one tap.
using Quad = Access<kTf32 ? 16 : 8>;
constexpr int kWeightQuads = kSteps * kTileN * 4;  // [step][channel][tap of the step]

DEVICE Quad pack_quad(const float* values) {
  Quad quad;
  EAVES_LANES(sizeof(Quad) / 4) {
    if (kTf32)
      quad.words[lane] = __float_as_uint(round_to_tf32(values[lane]));
    else
      quad.words[lane] = pack_pair<Element>(values[2 * lane], values[2 * lane + 1]);
  }
  return quad;
}

/// Adds the product of 16 pixels and 8 filters over four taps. The order within the depth is free, since both
/// operands share it.
DEVICE void multiply(float* sums, const Quad& upper, const Quad& lower, const Quad& filter) {
  EAVES_UNROLL
  for (int i = 0; i < sizeof(Quad) / 4; i += 2) {
    const Fragment pixels = {{upper.words[i], lower.words[i], upper.words[i + 1], lower.words[i + 1]}};
    multiply(sums, pixels, {{filter.words[i], 0, filter.words[i + 1], 0}}, 0);
  }
}

using Accumulators = Sums<kTileN, kRun>;

/// A tile's first pixel.
struct Tile {
  int image, y, x;
};

#include EAVES_ENDING

/// Tiles count along the rows of an image first.
struct Tiles {
  int down, across;

  DEVICE explicit Tiles(const Arguments& args)
      : down(max(Ending::tiles_down(args), 1)), across(max(Ending::tiles_across(args), 1)) {}
  DEVICE Tile operator[](u32 tile) const {
    return Ending::tile_at(tile / across / down, tile / across % down, tile % across);
  }
};

/// A thread's share of a patch. The next tile's is in flight while this one is multiplied.
struct PatchShare {
  static constexpr int kPixels = ceil_div(kPatchY * kPatchX, kThreads);
  float values[kPixels][4];

  DEVICE void read(const Arguments& args, const Tile& tile) {
    EAVES_LANES(kPixels) {
      const u32 pixel = min(lane * kThreads + threadIdx.x, kPatchY * kPatchX - 1);
      // What lies beyond these bounds is under no pixel of the result.
      const int y = min(max(tile.y * kStrideY + int(pixel / kPatchX), 0), last_y(args));
      const int x = min(max(tile.x * kStrideX + int(pixel % kPatchX), 0), last_x(args));
      read_input(args, tile.image, y, x, 0, values[lane]);
    }
  }

  DEVICE void write(Quad* patch) const {
    EAVES_LANES(kPixels) {
      if (lane * kThreads + threadIdx.x < kPatchY * kPatchX)
        patch[lane * kThreads + threadIdx.x] = pack_quad(values[lane]);
    }
  }
};

DEVICE void compute_strips(const Arguments& args, const Tile& tile, int first_strip, int first_channel,
                           const Quad* patch, const Quad* weights, const Ending& ending) {
  // Row r is half r % 2 of strip r / 2.
  const auto pixel_of = [&](int r) {
    const u32 pixel = 16 * first_strip + 8 * r + threadIdx.x % 32 / 4;
    return kTileY * kTileX % 32 == 0 ? pixel : min(pixel, kTileY * kTileX - 1);
  };
  Accumulators sums[kStripsPerWarp];
  EAVES_LANES(kStripsPerWarp) sums[lane].start_from(args.bias + first_channel);

  EAVES_UNROLL
  for (int step = 0; step < kSteps; ++step) {
    const u32 tap = 4 * step + threadIdx.x % 4;
    const Quad* shifted = patch + tap / kFilterX * kDilationY * kPatchX + tap % kFilterX * kDilationX;
    Quad rows[2 * kStripsPerWarp] = {};
    EAVES_LANES(2 * kStripsPerWarp) {
      if (tap < kTaps)
        rows[lane] = shifted[pixel_of(lane) / kTileX * kStrideY * kPatchX + pixel_of(lane) % kTileX * kStrideX];
    }
    EAVES_UNROLL
    for (int n = 0; n < kTileN / 8; ++n) {
      const Quad filter = weights[(step * kTileN + 8 * n) * 4 + threadIdx.x % 32];
      EAVES_LANES(kStripsPerWarp) multiply(sums[lane].values + 4 * n, rows[2 * lane], rows[2 * lane + 1], filter);
    }
  }

  EAVES_LANES(2 * kStripsPerWarp) ending.take_row(args, tile, pixel_of(lane), first_channel, sums[lane / 2], lane % 2);
}

extern "C" __global__ void __launch_bounds__(kThreads) eaves_thin_input(const Arguments args) {
  extern __shared__ Access<16> memory[];
  Quad* const weights = reinterpret_cast<Quad*>(memory);
  Quad* const patch = weights + kWeightQuads;
  const Ending ending(patch + ceil_div(kPatchY * kPatchX, 2) * 2);
  const KernelScope scope(args);

  constexpr int kTilesN = ceil_div(kChannels, kTileN), kWeightVectors = kWeightQuads * sizeof(Quad) / 16;
  const int tile_n = blockIdx.x % kTilesN;
  for (int i = threadIdx.x; i < kWeightVectors; i += kThreads)
    copy_async(memory + i, args.weights + 16 * (tile_n * kWeightVectors + i));
  commit_copies();
  wait_for_earlier_kernels();

  const Tiles places(args);
  const int tiles = out_height(args) > 0 && out_width(args) > 0 ? images(args) * places.down * places.across : 0,
            stride = gridDim.x / kTilesN;
  PatchShare share;
  if (blockIdx.x / kTilesN < tiles) share.read(args, places[blockIdx.x / kTilesN]);
  wait_for_copies<0>();
  for (int tile = blockIdx.x / kTilesN; tile < tiles; tile += stride) {
    share.write(patch);
    __syncthreads();
    if (tile + stride < tiles) share.read(args, places[tile + stride]);
#pragma unroll 1
    for (int strip = threadIdx.x / 32 * kStripsPerWarp; strip < ceil_div(kTileY * kTileX, 16);
         strip += kWarps * kStripsPerWarp)
      compute_strips(args, places[tile], strip, tile_n * kTileN, patch, weights, ending);
    __syncthreads();
    ending.finish_tile(args, places[tile], tile_n * kTileN);
  }
}
