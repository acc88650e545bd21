// A depthwise convolution with the pointwise one that expands its input, the one that projects its result, or both.
// The wide tensors between them never leave shared memory.
//
// A block computes kTileY by kTileX pixels. It takes the hidden channels kChunk at a time through three phases: it
// expands the patch under the tile, slides the filters over that, and adds the chunk's share to the projection.
// kSplit blocks share the hidden channels, and add up their projections as a cluster.
//
// Generated: the geometry and tiling, Element, input_at(), after_expansion(), after_sliding(), and the last layer's
// epilogue.

#include "cluster_sum.cuh"
#include "mma.cuh"
#include "sliding.cuh"
#include "sums.cuh"

constexpr int kWarps = kThreads / 32, kTaps = kFilterY * kFilterX, kGroups = kChunk / 16;
constexpr int kPatchY = span_y(kTileY), kPatchX = span_x(kTileX), kPatchPixels = kPatchY * kPatchX;
constexpr int kInputLength = kExpands ? kDepth : kChunks * kChunk;

/// Sixteen pixels by sixteen channels. Each thread has four adjacent channels of two pixels.
using Square = Sums<16, 4>;
/// Sixteen by sixteen weights, in the order of the threads that multiply by them.
using Filters = Fragment[32];

/// What a chunk needs. The counts are 0 for a layer that is not there.
struct Stage {
  static constexpr int kExpanding = kDepth / 16 * kGroups, kProjecting = kGroups * (kColumns / 16);
  Filters filters[kExpanding + kProjecting];
  float taps[kTaps][kChunk], sliding_bias[kChunk], expanding_bias[kChunk];
};

constexpr int kProjectingWarpsN = kColumns / 16 / kProjectGroups,
              kProjectingWarps = kProjectingWarpsN * ceil_div(kTileY * kTileX, 16 * kProjectStrips);
using Partials = ClusterSum<kCluster, kProjectingWarps, 2 * kProjectStrips * kProjectGroups, 4>;

/// The pitches spread each phase's accesses over the banks.
struct SharedMemory {
  static constexpr int kPatchRows = ceil_div(kPatchPixels, 16 * kExpandStrips) * 16 * kExpandStrips;
  static constexpr int kTileRows = ceil_div(kTileY * kTileX, 16 * kProjectStrips) * 16 * kProjectStrips;
  Stage stages[kStages];
  Element input[kPatchRows][kInputLength + 8];
  Element hidden[kExpands ? kPatchRows : 1][kChunk % 32 == 0 ? kChunk + 16 : kChunk];
  Element slid[kProjects ? kTileRows : 1][kChunk + 8];
  Access<16> barrier, partials[Partials::kBytes / 16 + 1];
};
static_assert(sizeof(SharedMemory) == kSharedBytes, "the tactic lays shared memory out otherwise");

/// Adds the product of some strips of 16 rows and some of the `AllGroups` groups of 16 filters.
template <int Slices, int AllGroups, int Strips, int Groups, int Pitch>
DEVICE void multiply(Square (&sums)[Strips][Groups], const Element (*rows)[Pitch], const Filters* filters) {
  const int thread = threadIdx.x % 32;
  EAVES_UNROLL
  for (int slice = 0; slice < Slices; ++slice) {
    Fragment columns[Groups];
    EAVES_LANES(Groups) columns[lane] = filters[slice * AllGroups + lane][thread];
    EAVES_UNROLL
    for (int strip = 0; strip < Strips; ++strip) {
      const Fragment pixels = load_matrices(&rows[16 * strip + thread % 16][16 * slice + thread / 16 * 8]);
      EAVES_LANES(2 * Groups)
        multiply(sums[strip][lane / 2].values + lane % 2 * 4, pixels, columns[lane / 2], lane % 2);
    }
  }
}

struct Block {
  const Arguments& args;
  SharedMemory& shared;
  int rank, image, y, x;

  DEVICE Block(const Arguments& args, SharedMemory& shared) : args(args), shared(shared), rank(blockIdx.x % kSplit) {
    const u32 tile = blockIdx.x / kSplit;
    const u32 across = max(ceil_div(out_width(args), kTileX), 1), down = max(ceil_div(out_height(args), kTileY), 1);
    image = tile / across / down, y = tile / across % down * kTileY, x = tile % across * kTileX;
  }

  DEVICE int first_channel(int chunk) const { return (rank * kChunks + chunk) * kChunk; }
  DEVICE int input_y(u32 pixel) const { return y * kStrideY - pad_y(args) + int(pixel / kPatchX); }
  DEVICE int input_x(u32 pixel) const { return x * kStrideX - pad_x(args) + int(pixel % kPatchX); }
  DEVICE bool is_in_image(u32 pixel) const {
    return u32(input_y(pixel)) < in_height(args) && u32(input_x(pixel)) < in_width(args);
  }
  DEVICE bool is_in_result(int at_y, int at_x) const {
    return image < images(args) && at_y < out_height(args) && at_x < out_width(args);
  }

  DEVICE void fetch_stage(int chunk) const {
    const u8* from = args.weights + (rank * kChunks + chunk) * sizeof(Stage);
    u8* to = reinterpret_cast<u8*>(&shared.stages[chunk % kStages]);
#pragma unroll 4
    for (int at = 16 * threadIdx.x; at < sizeof(Stage); at += 16 * kThreads) copy_async(to + at, from + at);
  }

  DEVICE void fetch_patch() const {
    constexpr int kInPixel = kInputLength / 8;
#pragma unroll 4
    for (u32 i = threadIdx.x; i < kPatchPixels * kInPixel; i += kThreads) {
      const int pixel = i / kInPixel, group = i % kInPixel + (kExpands ? 0 : first_channel(0) / 8);
      const bool inside = image < images(args) && is_in_image(pixel) && group < kInChannels / 8;
      const void* from = inside ? input_at(args, image, input_y(pixel), input_x(pixel), group)
                                : static_cast<const void*>(args.weights);
      copy_async(&shared.input[pixel][i % kInPixel * 8], from, inside);
    }
  }

  /// The depthwise layer pads the expansion's result, not its input.
  DEVICE void expand(const Stage& stage) const {
    constexpr int kUnitsN = kGroups / kExpandGroups, kUnits = SharedMemory::kPatchRows / 16 / kExpandStrips * kUnitsN;
#pragma unroll 1
    for (u32 unit = threadIdx.x / 32; unit < kUnits; unit += kWarps) {
      const int first_row = unit / kUnitsN * 16 * kExpandStrips, first_group = unit % kUnitsN * kExpandGroups;
      Square sums[kExpandStrips][kExpandGroups];
      EAVES_LANES(kExpandStrips* kExpandGroups)
        sums[lane / kExpandGroups][lane % kExpandGroups].start_from(stage.expanding_bias +
                                                                    16 * (first_group + lane % kExpandGroups));
      multiply<kDepth / 16, kGroups>(sums, shared.input + first_row, stage.filters + first_group);
      EAVES_UNROLL
      for (int row = 0; row < 2 * kExpandStrips; ++row) {
        const int pixel = first_row + 8 * row + threadIdx.x % 32 / 4;
        const bool inside = is_in_image(pixel);
        EAVES_UNROLL
        for (int group = 0; group < kExpandGroups; ++group) {
          const auto value = [&](int lane) { return after_expansion(args, sums[row / 2][group].at(row % 2, 0, lane)); };
          Access<8> quad;
          EAVES_LANES(2)
            quad.words[lane] = pack_pair<Element>(value(2 * lane), value(2 * lane + 1)) & (inside ? ~0u : 0);
          reinterpret_cast<Access<8>&>(shared.hidden[pixel][16 * (first_group + group) + Square::channel_of(0)]) = quad;
        }
      }
    }
  }

  /// A thread takes two channels of kPieceY by kPieceX pixels.
  DEVICE void slide(const Stage& stage, int chunk) const {
    constexpr int kPairs = kChunk / 2, kAcross = kTileX / kPieceX, kItems = kPairs * kAcross * (kTileY / kPieceY);
#pragma unroll 1
    for (u32 item = threadIdx.x; item < kItems; item += kThreads) {
      const int within = item % kPairs * 2, channel = first_channel(chunk) + within;
      const int top = item / kPairs / kAcross * kPieceY, left = item / kPairs % kAcross * kPieceX;
      Vector<float, 2> taps[kTaps];
      EAVES_LANES(kTaps) taps[lane] = load<2>(stage.taps[lane] + within);
      const auto bias = load<2>(stage.sliding_bias + within);
      float totals[kPieceY * kPieceX][2];
      EAVES_LANES(kPieceY* kPieceX * 2) totals[lane / 2][lane % 2] = element(bias, lane % 2);

      const int corner = top * kStrideY * kPatchX + left * kStrideX;
      slide_window<kPieceY, kPieceX, 2>(
          [&](int dy, int dx, float* values) {
            const int pixel = corner + dy * kPatchX + dx;
            const auto pair =
                load<2>(kExpands ? &shared.hidden[pixel][within] : &shared.input[pixel][chunk * kChunk + within]);
            EAVES_LANES(2) values[lane] = element(pair, lane);
          },
          [&](int pixel, int tap, int lane, float value) { totals[pixel][lane] += value * element(taps[tap], lane); });

      EAVES_LANES(kPieceY* kPieceX)
        pass_on(top + lane / kPieceX, left + lane % kPieceX, within,
                kHidden == kSplit * kChunks * kChunk || channel < kHidden ? channel : -1, totals[lane]);
    }
  }

#if EAVES_PROJECTS
  DEVICE void pass_on(int tile_y, int tile_x, int within, int channel, const float* totals) const {
    const u32 pair = pack_pair<Element>(after_sliding(args, totals[0]), after_sliding(args, totals[1]));
    reinterpret_cast<u32&>(shared.slid[tile_y * kTileX + tile_x][within]) = channel < 0 ? 0 : pair;
  }
#else
  DEVICE void pass_on(int tile_y, int tile_x, int, int channel, const float* totals) const {
    if (channel >= 0 && is_in_result(y + tile_y, x + tile_x))
      finish(args, image, y + tile_y, x + tile_x, channel / 2, totals,
             fetch(args, image, y + tile_y, x + tile_x, channel / 2));
  }
#endif
};

#if EAVES_PROJECTS
#include "sole_epilogue.cuh"

/// A warp's part of the projection. A unit is one run of one row.
struct Projection {
  static constexpr int kRows = 2 * kProjectStrips, kUnits = kRows * kProjectGroups;

  const Block& block;
  Partials partials;
  int first_row, first_group;
  Square sums[kProjectStrips][kProjectGroups];
  int rows[kRows];
  EpilogueOfRun<SoleEpilogue, kOutChannels, kColumns, 4> epilogues[kUnits];

  static DEVICE bool has_work() { return kProjectingWarps == kWarps || threadIdx.x / 32 < kProjectingWarps; }
  DEVICE int row(int unit) const { return partials.is_mine(unit) ? rows[unit / kProjectGroups] : -1; }
  DEVICE int channel(int unit) const { return 16 * (first_group + unit % kProjectGroups) + Square::channel_of(0); }
  DEVICE void read(int unit, float* values) {
    sums[unit / kProjectGroups / 2][unit % kProjectGroups].read(unit / kProjectGroups % 2, 0, values);
  }

  DEVICE explicit Projection(const Block& block)
      : block(block),
        partials{shared_address(block.shared.partials), {shared_address(&block.shared.barrier)}, block.rank},
        first_row(threadIdx.x / 32 / kProjectingWarpsN * 16 * kProjectStrips),
        first_group(threadIdx.x / 32 % kProjectingWarpsN * kProjectGroups) {
    const Arguments& args = block.args;
    EAVES_LANES(kProjectStrips* kProjectGroups)
      sums[lane / kProjectGroups][lane % kProjectGroups].start_from(
          args.bias + 16 * (first_group + lane % kProjectGroups), block.rank == 0);
    EAVES_LANES(kRows) {
      const u32 pixel = first_row + 8 * lane + threadIdx.x % 32 / 4;
      const int y = block.y + pixel / kTileX, x = block.x + pixel % kTileX;
      const bool inside = pixel < kTileY * kTileX && block.is_in_result(y, x);
      rows[lane] = inside ? (block.image * out_height(args) + y) * out_width(args) + x : -1;
    }
    if (kCluster == 1) return;
    if (threadIdx.x == 0) partials.initialize(), publish_barriers();
    synchronize_cluster();
  }

  DEVICE void prepare() {
    EAVES_LANES(kUnits) epilogues[lane].prepare(block.args, row(lane), channel(lane));
  }

  DEVICE void add(const Stage& stage) {
    if (has_work())
      multiply<kGroups, kColumns / 16>(sums, block.shared.slid + first_row,
                                       stage.filters + Stage::kExpanding + first_group);
  }

  DEVICE void complete() {
    if (!has_work()) return;
    float values[4];
    if (kCluster > 1) {
      EAVES_LANES(kUnits) read(lane, values), partials.send(lane, values);
      partials.wait();
    }
    EAVES_LANES(kUnits) {
      if (!partials.is_mine(lane)) continue;
      kCluster > 1 ? partials.receive(lane, values) : read(lane, values);
      epilogues[lane].complete(block.args, row(lane), channel(lane), values, {});
    }
  }
};
#else
struct Projection {
  DEVICE explicit Projection(const Block&) {}
  DEVICE void prepare() {}
  DEVICE void add(const Stage&) {}
  DEVICE void complete() {}
};
#endif

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerProcessor) EAVES_CLUSTER
    eaves_separable(const Arguments args) {
  extern __shared__ Access<16> memory[];
  const KernelScope scope(args);
  constexpr bool kStagesCycle = kStages < kChunks;
  const Block block(args, *reinterpret_cast<SharedMemory*>(memory));
  for (int chunk = 0; chunk < kStages - kStagesCycle; ++chunk) block.fetch_stage(chunk);
  Projection projection(block);
  wait_for_earlier_kernels();
  block.fetch_patch();
  commit_copies();
  projection.prepare();
  wait_for_copies<0>();
  __syncthreads();

#pragma unroll 1
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    const Stage& stage = block.shared.stages[chunk % kStages];
    if (kExpands) block.expand(stage);
    if (kExpands || chunk > 0) __syncthreads();
    if (kStagesCycle && chunk + kStages - 1 < kChunks) block.fetch_stage(chunk + kStages - 1);
    if (kStagesCycle) commit_copies();
    block.slide(stage, chunk);
    if (kStagesCycle) wait_for_copies<kStagesCycle ? kStages - 2 : 0>();
    __syncthreads();
    projection.add(stage);
  }
  projection.complete();
}
