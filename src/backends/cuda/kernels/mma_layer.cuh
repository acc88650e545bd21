// Convolution and matrix product with constant weights on mma.sync, for every GPU from Turing on that lacks wgmma.
//
// A block computes kBlockM positions by kBlockN channels, and each warp kWarpM by kTileN of them. Positions count the
// result's pixels line by line. The depth is cut into steps, which pass through a ring of kStages. A step holds
// kRowBytes of channels for each position, and their weights for kStepTaps taps:
//   gathered  one tap;
//   strips    a whole row of the filter, whose taps read the same positions, each kTapShift further on. That spares
//             most loads of pixels. Each line then ends in a few positions that hold only padding: see pitch();
//   parts     weights that add up to more digits than one holds, as taps that lie on top of each other.
// Where there are too few tiles to fill the GPU they are made small, and kSplit warps share out each step's depth.
//
// Generated: the geometry and tiling, Element, input_vectors() with its strides, and the epilogue.

#include "mma.cuh"
#include "staging.cuh"
#include "sums.cuh"

// This comes last, since it needs sums.cuh.
#include "accumulators.cuh"

constexpr int kBlockM = kWarpsM * kWarpM, kBlockN = kWarpsN * kTileN, kTilesN = ceil_div(kChannels, kBlockN);
constexpr int kRowSteps = kTapShift > 0 ? 1 : kFilterX, kChunkSteps = kFilterY * kRowSteps;
constexpr int kSteps = kChunks * kChunkSteps, kBuffers = least(kStages, kSteps);
constexpr int kRowVectors = kRowBytes / 16, kRowSlices = kRowBytes / 32, kWarpSlices = kRowSlices / kSplit;

constexpr int kStagedRows = kBlockM + (kStepTaps - 1) * kTapShift,
              kPixelBytes = ceil_div(kStagedRows, 8) * 8 * kRowBytes;
constexpr int kSliceBytes = 32 * kBlockN, kStageBytes = kPixelBytes + kStepTaps * kRowSlices * kSliceBytes;

/// Where a vector of a row lies in its stage. The swizzle spreads any eight consecutive rows over all banks.
DEVICE u32 swizzled(u32 row, u32 vector) {
  const u32 phase = kRowVectors >= 8 ? row % 8 : row * kRowVectors / 8 % kRowVectors;
  return row * kRowBytes + 16 * (vector ^ phase);
}

struct Pixel {
  int image, y, x;

  DEVICE Pixel(const Arguments& args, u32 position) {
    const u32 across = max(pitch(args), 1), down = max(out_height(args), 1);
    image = position / across / down, y = position / across % down, x = position % across;
  }
};

/// The result's row at a position, or -1.
DEVICE int row_at(const Arguments& args, u32 position) {
  if (position >= positions(args)) return -1;
  if (kTapShift == 0) return position;
  const int line = position / pitch(args), x = position % pitch(args);
  return x < out_width(args) ? line * out_width(args) + x : -1;
}

/// A thread's share of each step's pixels: the same vector of several rows. Offsets count vectors, modulo 2^32.
struct PixelCopier {
  static constexpr int kRowsAtOnce = kThreads / kRowVectors, kCopies = ceil_div(kStagedRows, kRowsAtOnce);
  static constexpr int kNowhere = -(1 << 30);

  const Arguments& args;
  int first_vector;
  u32 offsets[kCopies];
  int ys[kCopies], xs[kCopies];
  Copy<kInputBytes % 16> copies[kCopies];

  static DEVICE u32 row(int i) { return i * kRowsAtOnce + threadIdx.x / kRowVectors; }
  static DEVICE bool exists(int i) { return (i + 1) * kRowsAtOnce <= kStagedRows || row(i) < kStagedRows; }
  static DEVICE u32 place(int i) { return swizzled(row(i), threadIdx.x % kRowVectors); }

  /// In a grouped convolution a tile's filters read only a span of the input's channels, and have zeros for the other
  /// groups.
  DEVICE PixelCopier(const Arguments& args, u32 first_position, u32 first_channel)
      : args(args), first_vector(first_channel / kOutsInGroup * kBytesInGroup / 16 + threadIdx.x % kRowVectors) {
    EAVES_LANES(kCopies) {
      const Pixel pixel(args, first_position + row(lane));
      const int y = pixel.y * kStrideY - pad_top(args), x = pixel.x * kStrideX - pad_left(args);
      const bool is_read = first_position + row(lane) < positions(args) && (kRowSteps > 1 || u32(x) < in_width(args));
      offsets[lane] = pixel.image * u32(stride_image(args)) + y * u32(stride_y(args)) + x * u32(stride_x(args));
      ys[lane] = is_read ? y : kNowhere;
      xs[lane] = x;
    }
  }

  DEVICE void start(int i, u32 step, char* stage) {
    const u32 dy = step / kRowSteps % kFilterY * kDilationY, dx = step % kRowSteps * kDilationX;
    const int vector = first_vector + step / kChunkSteps * kRowVectors;
    const int bytes = kWholeChunks || vector < kInputBytes / 16 ? 16
                      : vector == kInputBytes / 16              ? kInputBytes % 16
                                                                : 0;
    const bool inside = ys[i] + dy < u32(in_height(args)) && (kRowSteps == 1 || xs[i] + dx < u32(in_width(args)));
    const u32 offset = offsets[i] + (vector + dy * u32(stride_y(args)) + dx * u32(stride_x(args)));
    copies[i].start(step < kSteps && exists(i), stage + place(i), input_vectors(args) + offset, inside ? bytes : 0);
  }

  DEVICE void land(char* stage) const {
    EAVES_LANES(kCopies) copies[lane].land(exists(lane), stage + place(lane));
  }
};

/// The weights are packed [chunk][tap][slice][16 channels][thread], so that one load gives a thread its fragment.
struct WeightCopier {
  static constexpr int kInSlice = kSliceBytes / 16, kVectors = kStepTaps * kRowSlices * kInSlice;
  static constexpr int kCopies = ceil_div(kVectors, kThreads);

  const Access<16>* weights;
  Copy<> copies[kCopies];

  static DEVICE u32 vector(int i) { return i * kThreads + threadIdx.x; }
  static DEVICE bool exists(int i) { return (i + 1) * kThreads <= kVectors || vector(i) < kVectors; }
  static DEVICE u32 place(int i) { return kPixelBytes + 16 * vector(i); }
  /// The common cases are spelled out as one term of the thread's and one constant, which costs no registers.
  static DEVICE u32 source(int i) {
    const auto spread = [](u32 vector) { return vector / kInSlice * (kInSlice * kTilesN) + vector % kInSlice; };
    const bool is_regular = kThreads % kInSlice == 0 || kInSlice % kThreads == 0;
    return is_regular ? spread(threadIdx.x) + spread(i * kThreads) : spread(vector(i));
  }

  DEVICE WeightCopier(const Arguments& args, u32 first_channel)
      : weights(reinterpret_cast<const Access<16>*>(args.weights) + 2 * first_channel) {}

  DEVICE void start(int i, u32 step, char* stage) {
    copies[i].start(step < kSteps && exists(i), stage + place(i),
                    weights + u64(step) * (kVectors * kTilesN) + source(i));
  }

  DEVICE void land(char* stage) const {
    EAVES_LANES(kCopies) copies[lane].land(exists(lane), stage + place(lane));
  }
};

/// A warp's part of the block's tile. It takes one slice of one tap at a turn.
struct Warp {
  static constexpr int kStrips = kWarpM / 16, kTurns = kStepTaps * kWarpSlices;

  struct Operands {
    Fragment pixels[kStrips], filters[kTileN / 16];
  };

  Accumulators sums[kStrips];

  static DEVICE u32 tile() { return threadIdx.x / 32 % (kWarpsM * kWarpsN); }
  static DEVICE u32 rank() { return kSplit > 1 ? threadIdx.x / 32 / (kWarpsM * kWarpsN) : 0; }
  static DEVICE u32 first_row() { return tile() / kWarpsN * kWarpM; }
  static DEVICE u32 first_column() { return tile() % kWarpsN * kTileN; }

  static DEVICE Operands read(char* stage, int turn) {
    const u32 thread = threadIdx.x % 32, tap = turn / kWarpSlices, slice = rank() * kWarpSlices + turn % kWarpSlices;
    const char* pixels = stage + swizzled(first_row() + thread % 16 + tap * kTapShift, 2 * slice + thread / 16);
    const char* filters = stage + kPixelBytes + (tap * kRowSlices + slice) * kSliceBytes + 32 * first_column();
    Operands operands;
    EAVES_LANES(kStrips)
      operands.pixels[lane] = load_matrices(reinterpret_cast<const Element*>(pixels + 16 * lane * kRowBytes));
    EAVES_LANES(kTileN / 16) operands.filters[lane] = reinterpret_cast<const Fragment*>(filters)[32 * lane + thread];
    return operands;
  }

  DEVICE void accumulate(const Operands& operands) {
    EAVES_UNROLL
    for (int strip = 0; strip < kStrips; ++strip) {
      Fragment pixels = operands.pixels[strip];
      if (kTf32)
        EAVES_LANES(4) pixels.words[lane] = __float_as_uint(round_to_tf32(__uint_as_float(pixels.words[lane])));
      EAVES_LANES(kTileN / 8) {
        // Going back and forth lets each product keep an operand of the one before.
        const int n = strip % 2 == 0 ? lane : kTileN / 8 - 1 - lane;
        // The instruction wants the two words of a column in adjacent registers, so they are packed that way.
        const u32* words = operands.filters[n / 2].words;
        multiply(sums[strip].values + 4 * n, pixels, {{words[0], words[2], words[1], words[3]}}, n % 2);
      }
    }
  }

  /// Leaves the totals with rank 0. They add up in the order of the ranks, so every run gives the same bits.
  DEVICE void add_up_ranks(Sum* partials) {
    constexpr int kQuads = kTileN / 8;
    const auto place = [&](int rank, int quad) {
      return partials +
             4 * ((((rank - 1) * kWarpsM * kWarpsN + tile()) * kStrips * kQuads + quad) * 32 + threadIdx.x % 32);
    };
    const auto own = [&](int quad) { return sums[quad / kQuads].values + quad % kQuads * 4; };
    __syncthreads();
    if (rank() > 0)
      EAVES_LANES(kStrips* kQuads) store<4>(place(rank(), lane), own(lane));
    __syncthreads();
    if (rank() > 0) return;
    EAVES_UNROLL
    for (int other = 1; other < kSplit; ++other) {
      EAVES_UNROLL
      for (int quad = 0; quad < kStrips * kQuads; ++quad) {
        const auto partial = load<4>(place(other, quad));
        EAVES_LANES(4) own(quad)[lane] += element(partial, lane);
      }
    }
  }

  /// What the epilogue reads, such as a residual, is fetched ahead into the registers that the operands have left.
  DEVICE void finish(const Arguments& args, u32 first_position, int first_channel) {
    using Order = Units<2 * kStrips>;
    int rows[2 * kStrips];
    EAVES_LANES(2 * kStrips) rows[lane] = row_at(args, first_position + first_row() + 8 * lane + threadIdx.x % 32 / 4);
    const auto channel = [&](int unit) { return first_channel + Accumulators::channel_of(Order::run_of(unit)); };
    constexpr int kUnits = Order::kCount, kFreed = (kEightBits ? 1 : 2) * sizeof(Operands);
    constexpr int kAhead = least(kUnits, ceil_div(kFreed, sizeof(RunEpilogue)));
    const auto constants_of = [&](int group) {
      return ::constants(args, group, RunEpilogue::inside(0, group * kLanes));
    };
    RunEpilogue::Constants constants;
    RunEpilogue epilogues[kUnits];
    EAVES_LANES(kAhead) epilogues[lane].prepare(args, rows[Order::row_of(lane)], channel(lane));
    EAVES_UNROLL
    for (int unit = 0; unit < kUnits; ++unit) {
      const int row = Order::row_of(unit);
      if (row == 0) constants.read(constants_of, channel(unit));
      Sum values[kRun];
      sums[row / 2].read(row % 2, Order::run_of(unit), values);
      epilogues[unit].complete(args, rows[row], channel(unit), values, constants);
      const int later = unit + kAhead;
      if (later < kUnits) epilogues[later].prepare(args, rows[Order::row_of(later)], channel(later));
    }
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerProcessor) eaves_mma_layer(const Arguments args) {
  extern __shared__ __align__(128) Sum memory[];
  const KernelScope scope(args);
  // Tiles count along the channels first, so that neighbours read the same pixels.
  const u32 first_position = blockIdx.x / kTilesN * kBlockM, first_channel = blockIdx.x % kTilesN * kBlockN;
  char* const ring = reinterpret_cast<char*>(memory);
  const auto after = [&](char* stage) {
    return stage == ring + (kBuffers - 1) * kStageBytes ? ring : stage + kStageBytes;
  };

  // The ring is filled kLead steps ahead. Where a kernel starts early, all their weights load while it waits.
  constexpr int kLead = kStages - 1, kEarlySteps = __CUDA_ARCH__ >= 900 ? kLead : 1;
  WeightCopier weights(args, first_channel);
  EAVES_UNROLL
  for (int step = 0; step < kEarlySteps; ++step)
    EAVES_LANES(WeightCopier::kCopies) weights.start(lane, step, ring + step * kStageBytes);
  PixelCopier pixels(args, first_position, first_channel);
  Warp warp;
  const u32 warp_channel = first_channel + Warp::first_column();
  EAVES_LANES(Warp::kStrips) warp.sums[lane].start_from(args.bias + warp_channel, Warp::rank() == 0);
  wait_for_earlier_kernels();
  EAVES_UNROLL
  for (int step = 0; step < kLead; ++step) {
    EAVES_LANES(PixelCopier::kCopies) pixels.start(lane, step, ring + step * kStageBytes);
    if (step >= kEarlySteps)
      EAVES_LANES(WeightCopier::kCopies) weights.start(lane, step, ring + step * kStageBytes);
    commit_copies();
  }

  const auto await = [&](char* stage) {
    wait_for_copies<kLead - 1>();
    pixels.land(stage);
    weights.land(stage);
    __syncthreads();
  };
  char *reading = ring, *filling = ring + kLead % kBuffers * kStageBytes;
  await(reading);

  // Operands are read one turn ahead, so a stage is done with at the barrier before its last turn. Copies are spread
  // over the turns, unless the very next step waits for them.
  constexpr int kCopyTurns = kLead > 1 ? Warp::kTurns : 1;
  Warp::Operands operands = Warp::read(reading, 0);
#pragma unroll 1
  for (u32 step = 0; step < kSteps; ++step) {
    EAVES_UNROLL
    for (int turn = 0; turn < Warp::kTurns; ++turn) {
      if (kSteps > kLead) {
        EAVES_LANES(PixelCopier::kCopies)
          if (lane % kCopyTurns == turn) pixels.start(lane, step + kLead, filling);
        EAVES_LANES(WeightCopier::kCopies) {
          if ((PixelCopier::kCopies + lane) % kCopyTurns == turn) weights.start(lane, step + kLead, filling);
        }
      }
      if (kSteps > 1 && turn == Warp::kTurns - 1) {
        commit_copies();
        reading = after(reading), filling = after(filling);
        await(reading);
      }
      const Warp::Operands next = Warp::read(reading, (turn + 1) % Warp::kTurns);
      warp.accumulate(operands);
      operands = next;
    }
  }

  if (kSplit > 1) warp.add_up_ranks(memory);
  if (kEightBits && positions(args) == 0) return;  // Its epilogue would read the first row.
  if (Warp::rank() == 0 && warp_channel < kChannels) warp.finish(args, first_position, warp_channel);
}
