// Convolution and matrix product on Hopper's tensor cores, as an implicit product of pixels and filters.
//
// One thread streams weights into a ring in shared memory, without waiting for earlier kernels, and another streams
// activations into a second ring. kWarpgroups warpgroups multiply, each kSubtiles subtiles of 64 pixels by kTileN
// channels, and run the ending from their registers. A block walks over tiles, so the rings fill during an ending.
//
// The depth is cut into slabs, each one stage of activations with kRowBytes of channels a pixel:
//   kMatrix  consecutive rows of a matrix;
//   kIm2col  one filter tap of consecutive pixels, gathered by the copy engine;
//   kHalo    the whole patch around each subtile of 8 by 8 pixels. It serves all taps, by shifting the descriptor,
//            which spares most of the traffic from L2.
// A step multiplies a slab by one stage of weights, which holds kStepTaps taps. A matrix may have its weights in kParts
// that add up to more digits than one holds: they count as taps that lie on top of each other.
//
// A team of blocks either splits the depth kSplit ways or, as a kPair, shares its loads of weights between two tiles.
// It is a cluster, unless the ending needs one for itself.
//
// The ending says what becomes of a tile's sums: it stores them, pools them, or goes on through further layers. It may
// have shared memory and barriers of its own, tables to fill at the start, and constants that are streamed after each
// tile's weights.
//
// Generated: the geometry and tiling, Element, wgmma() for the tile's width, and EAVES_ENDING, the file that defines
// Ending.

#include "hopper.cuh"
#include "sums.cuh"

constexpr int kTaps = kFilterY * kFilterX * kParts, kSlabTaps = kIm2col ? 1 : kTaps, kSlabSteps = kSlabTaps / kStepTaps;
constexpr int kSlabs = kChunks * kTaps / kSlabTaps;
constexpr int kTileSubtiles = kWarpgroups * kSubtiles, kTilesN = ceil_div(kChannels, kTileN);
constexpr int kPackedChannels = kTilesN * kTileN;
constexpr int kWarps = 4 * kWarpgroups, kPaired = kPair ? 2 : 1, kTeam = kSplit * kPaired;

constexpr int kPatchX = 8 + (kHalo ? (kFilterX - 1) * kDilationX : 0),
              kPatchY = 8 + (kHalo ? (kFilterY - 1) * kDilationY : 0);
constexpr int kSubtileBytes = kPatchX * kPatchY * kRowBytes, kSubtilePitch = ceil_div(kSubtileBytes, 1024) * 1024;
constexpr int kTapBytes = kTileN * kRowBytes;

using InputRing = Ring<kInputStages, kTileSubtiles * kSubtilePitch>;
using WeightRing = Ring<kWeightStages, kStepTaps * kTapBytes>;

/// Whether a stage is ever filled twice. Weights that all fit stay for every tile, as these then share their channels.
constexpr bool kInputsCycle = kPersistent || ceil_div(kSlabs, kSplit) > kInputStages;
constexpr bool kWeightsCycle = !kResidentWeights;

/// The block's share of the work. Tiles count along the channels first, so that neighbours read the same pixels.
struct Schedule {
  u32 first_tile, tiles, stride;
  bool backwards;
  int rank, first_slab, end_slab;

  DEVICE Schedule(const Arguments& args, u32 block, u32 blocks)
      : first_tile(block / kTeam),
        tiles(ceil_div(subtiles(args), kTileSubtiles * kPaired) * kTilesN),
        stride(blocks / kTeam),
        backwards(args.hints.backwards),
        rank(block % kTeam),
        first_slab(kSplit > 1 ? rank * kSlabs / kSplit : 0),
        end_slab(kSplit > 1 ? (rank + 1) * kSlabs / kSplit : kSlabs) {}

  DEVICE int first_channel(u32 tile) const { return tile % kTilesN * kTileN; }
  DEVICE u32 first_subtile(u32 tile) const {
    return ((backwards ? tiles - 1 - tile : tile) / kTilesN * kPaired + (kPair ? rank : 0)) * kTileSubtiles;
  }

  template <class Visit>
  DEVICE void for_each_tile(Visit visit) const {
#pragma unroll 1
    for (u32 tile = first_tile; tile < tiles; tile += stride) {
      visit(tile);
      if (!kPersistent) break;
    }
  }
};

struct Pixel {
  int image, y, x;
};

/// A subtile's first pixel. Past the last subtile it lies in an image that does not exist, which reads as zeros.
DEVICE Pixel origin_of(const Arguments& args, u32 subtile) {
#ifdef EAVES_SQUARES
  // Four subtiles make a square, and squares overlap.
  const u32 across = ceil_div(out_width(args), kSquareStepX), down = ceil_div(out_height(args), kSquareStepY);
  const u32 square = subtile / 4;
  return {int(square / across / down), int(square / across % down * kSquareStepY + subtile / 2 % 2 * 8) - kLastPadY,
          int(square % across * kSquareStepX + subtile % 2 * 8) - kLastPadX};
#else
  constexpr int kSide = kHalo ? 8 : 1;
  const u32 across = ceil_div(out_width(args), kSide), down = ceil_div(out_height(args), kSide);
  const u32 position = kHalo ? subtile : 64 * subtile;
  return {int(position / across / down), int(position / across % down * kSide), int(position % across * kSide)};
#endif
}

/// The result's row that this thread holds in one half of a subtile, or -1.
DEVICE int row_of(const Arguments& args, u32 subtile, int half) {
  const int within = threadIdx.x % 128 / 32 * 16 + 8 * half + threadIdx.x % 32 / 4;
  if (!kHalo) return 64 * subtile + within < rows(args) ? 64 * subtile + within : -1;
  const Pixel origin = origin_of(args, subtile);
  const int y = origin.y + within / 8, x = origin.x + within % 8;
  const bool inside = subtile < subtiles(args) && y < out_height(args) && x < out_width(args);
  return inside ? (origin.image * out_height(args) + y) * out_width(args) + x : -1;
}

using TileSums = Sums<kTileN, kRun>[kSubtiles];

#include "constant_table.cuh"
#include EAVES_ENDING

struct SharedMemory {
  InputRing inputs;
  WeightRing weights;
  Ending ending;
};

/// In a grouped convolution a tile's filters read only a span of the input's channels, and have zeros for the other
/// groups.
DEVICE int first_input_channel(u32 first_channel) {
  return first_channel / kOutsInGroup * kInsInGroup / kAddressableChannels * kAddressableChannels;
}

/// The weights are packed [chunk][tap][channel][kRowBytes], already swizzled.
DEVICE void stream_weights(const Arguments& args, const Schedule& schedule, u32 tile, WeightRing& ring) {
  constexpr int kShare = kTapBytes / kPaired;
  const int share = kPair ? schedule.rank * kShare : 0;
#pragma unroll 1
  for (int tap = schedule.first_slab * kSlabTaps; tap < schedule.end_slab * kSlabTaps; tap += kStepTaps) {
    if (kWeightsCycle) ring.wait_until_empty();
    ring.full().arrive_expecting(kStepTaps * kTapBytes);
    EAVES_LANES(kStepTaps) {
      const u8* from =
          args.weights + (i64(tap + lane) * kPackedChannels + schedule.first_channel(tile)) * kRowBytes + share;
      const u32 to = ring.buffer() + lane * kTapBytes + share;
      if (kPair)
        multicast_bytes(to, from, kShare, ring.full(), 0b11);
      else
        copy_bytes(to, from, kShare, ring.full());
    }
    ring.advance();
  }
}

DEVICE void stream_constants(const Arguments& args, const Schedule& schedule, SharedMemory shared) {
  schedule.for_each_tile([&](u32 tile) {
    if (!kResidentWeights || tile == schedule.first_tile) stream_weights(args, schedule, tile, shared.weights);
    shared.ending.stream(args, tile == schedule.first_tile);
  });
}

DEVICE void stream_inputs(const Arguments& args, const TensorMap& input, const Schedule& schedule, InputRing ring) {
  prefetch(input);
  schedule.for_each_tile([&](u32 tile) {
    constexpr int kCopies = kHalo ? kTileSubtiles : 1;
    const u32 subtile = schedule.first_subtile(tile);
    Pixel corners[kCopies];
    EAVES_LANES(kCopies) {
      const Pixel origin = origin_of(args, subtile + lane);
      corners[lane] = {origin.image, origin.y * kStrideY - kPadY, origin.x * kStrideX - kPadX};
    }
    if (tile == schedule.first_tile) wait_for_earlier_kernels();
#pragma unroll 1
    for (u32 slab = schedule.first_slab; slab < schedule.end_slab; ++slab) {
      const int channel =
          first_input_channel(schedule.first_channel(tile)) + slab / (kTaps / kSlabTaps) * kChunkChannels;
      if (kInputsCycle) ring.wait_until_empty();
      ring.full().arrive_expecting(kTileSubtiles * kSubtileBytes);
      EAVES_LANES(kCopies) {
        const u32 to = ring.buffer() + lane * kSubtilePitch;
        const Pixel& at = corners[lane];
        if (kMatrix) copy_box(to, input, channel, 64 * subtile, ring.full());
        if (kHalo) copy_box(to, input, channel, at.x, at.y, at.image, ring.full());
        if (kIm2col)
          copy_im2col(to, input, channel, at.x, at.y, at.image, slab % kFilterX * kDilationX,
                      slab % kTaps / kFilterX * kDilationY, ring.full());
      }
      ring.advance();
    }
  });
}

/// A multiplying warpgroup.
struct Consumer {
  const Arguments& args;
  const Schedule& schedule;
  SharedMemory shared;
  int warpgroup;
  TileSums sums;

  DEVICE void multiply_step(int first_tap) {
    const u32 slab = shared.inputs.buffer() + warpgroup * kSubtiles * kSubtilePitch;
    const auto shift_of = [](u32 tap) {
      return kHalo ? (tap / kFilterX * kDilationY * kPatchX + tap % kFilterX * kDilationX) * kRowBytes : 0;
    };
    const u64 pixels = describe_operand<kRowBytes, kPatchX * kRowBytes>(slab + shift_of(first_tap));
    const u64 filters = describe_operand<kRowBytes>(shared.weights.buffer());
    begin_products();
    EAVES_UNROLL
    for (int tap = 0; tap < kStepTaps; ++tap) {
      EAVES_UNROLL
      for (int k = 0; k < kRowBytes; k += 32)
        EAVES_LANES(kSubtiles)
          wgmma(sums[lane].values, shifted(pixels, lane * kSubtilePitch + shift_of(tap) + k),
                shifted(filters, tap * kTapBytes + k));
    }
    commit_products();
  }

  /// Hands a finished step's stages back to the streaming threads.
  static DEVICE void release(Barrier weights, Barrier inputs, bool ends_slab) {
    const int lane = threadIdx.x % 32;
    if (kWeightsCycle && kPair && lane < 2) weights.arrive_in_block(lane);
    if (kWeightsCycle && !kPair && lane == 0) weights.arrive();
    if (kInputsCycle && ends_slab && lane == 0) inputs.arrive();
  }

  DEVICE void multiply(bool first_tile) {
    // Each warpgroup starts kStagger steps after the one before. It keeps that lag, so its epilogue overlaps the
    // others' products.
    if (kStagger > 0 && first_tile && warpgroup == 1) asm volatile("bar.sync 1, 256;" ::: "memory");
    if (kStagger > 0 && kWarpgroups > 2 && first_tile && warpgroup == 2) asm volatile("bar.sync 3, 256;" ::: "memory");
    if (kResidentWeights) shared.weights.stage = shared.weights.parity = 0;
    EAVES_LANES(kSubtiles) pin(sums[lane].values);
    Barrier last_weights{}, last_inputs{};
    const u32 steps = (schedule.end_slab - schedule.first_slab) * kSlabSteps;
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) {
      const u32 part = step % kSlabSteps;
      if (kWeightsCycle || first_tile) shared.weights.wait_until_full();
      if (part == 0) shared.inputs.wait_until_full();
      multiply_step(part * kStepTaps);
      if (kWeightsCycle || kInputsCycle) {
        wait_for_products<1>();
        if (step > 0) release(last_weights, last_inputs, part == 0);
      }
      if (kStagger > 0 && first_tile && warpgroup == 0 && step + 1 == kStagger)
        asm volatile("bar.arrive 1, 256;" ::: "memory");
      if (kStagger > 0 && kWarpgroups > 2 && first_tile && warpgroup == 1 && step + 1 == kStagger)
        asm volatile("bar.arrive 3, 256;" ::: "memory");
      last_weights = shared.weights.empty();
      last_inputs = shared.inputs.empty();
      shared.weights.advance();
      if (part == kSlabSteps - 1) shared.inputs.advance();
    }
    wait_for_products<0>();
    EAVES_LANES(kSubtiles) pin(sums[lane].values);
    if (kPersistent) release(last_weights, last_inputs, true);
  }

  /// The ending gets to say what to fetch before the products start.
  DEVICE void compute_tile(u32 tile) {
    const int first_channel = schedule.first_channel(tile);
    shared.ending.compute(args, schedule.first_subtile(tile) + warpgroup * kSubtiles, first_channel, sums,
                          [&](auto fetch_ahead) {
                            EAVES_LANES(kSubtiles)
                              sums[lane].start_from(args.bias + first_channel, schedule.first_slab == 0);
                            if (tile == schedule.first_tile) wait_for_earlier_kernels();
                            fetch_ahead();
                            multiply(tile == schedule.first_tile);
                          });
  }
};

/// The work of one of `blocks`.
DEVICE void compute_layer(const Arguments& args, const TensorMap& input, u32 block, u32 blocks) {
  extern __shared__ __align__(1024) char memory[];

  // Swizzled operands start at multiples of 1024 bytes. Only the ring of weights may be shorter, so it comes last.
  static_assert(InputRing::kBytes % 1024 == 0 && Ending::kBytes % 1024 == 0);
  const u32 inputs = shared_address(memory), ending = inputs + InputRing::kBytes, weights = ending + Ending::kBytes;
  const u32 barriers = weights + WeightRing::kBytes, weight_barriers = barriers + 8 * InputRing::kBarriers;
  const SharedMemory shared{
      {inputs, barriers}, {weights, weight_barriers}, {ending, weight_barriers + 8 * WeightRing::kBarriers}};
  const Schedule schedule(args, block, blocks);

  // The shuffle tells the compiler that a warp does not diverge on its role.
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (warp == kWarps) {
    shared.inputs.initialize(kWarps);
    shared.weights.initialize(kWarps * kPaired);
    shared.ending.initialize();
    publish_barriers();
  }
  if (kCluster > 1)
    synchronize_cluster();
  else
    __syncthreads();

  if (warp >= kWarps) {
    if constexpr (kTradeRegisters)
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kWarpgroups == 2 ? 40 : 32));
    if (threadIdx.x == 32 * kWarps) stream_constants(args, schedule, shared);
    if (threadIdx.x == 32 * kWarps + 32) stream_inputs(args, input, schedule, shared.inputs);
    if (schedule.first_tile >= schedule.tiles) wait_for_earlier_kernels();
  } else {
    if constexpr (kTradeRegisters)
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kWarpgroups == 2 ? 232 : 160));
    if (kEightBits) {
      Ending::fill_tables(args, schedule.first_channel(schedule.first_tile));
      asm volatile("bar.sync 2, %0;" ::"n"(32 * kWarps) : "memory");
    }
    Consumer consumer{args, schedule, shared, warp / 4};
    schedule.for_each_tile([&](u32 tile) { consumer.compute_tile(tile); });
  }
  if (kPair) synchronize_cluster();  // The other block may still signal this one's barriers.
}

#ifndef EAVES_PARTS
extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerProcessor) EAVES_CLUSTER
    eaves_wgmma_conv(const Arguments args, const __grid_constant__ TensorMap input) {
  const KernelScope scope(args);
  compute_layer(args, input, blockIdx.x, gridDim.x);
}
#endif
