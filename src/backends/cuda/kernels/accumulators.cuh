// The sums of a warp's 16 rows by kTileN channels, as mma.sync and wgmma both lay them out.
//
// A thread holds rows lane / 4 and lane / 4 + 8 (its two "halves"), and two adjacent columns of every eight. The
// weights' channels are permuted when they are packed, so that those columns are runs of kRun adjacent channels, and
// each run is stored at once.
#pragma once

constexpr int kRuns = kTileN / (4 * kRun);  // In each of a thread's rows.

struct Accumulators {
  float values[kTileN / 2];

  /// The first channel of one of this thread's runs, within the tile.
  static DEVICE int channel_of(int run) { return (4 * run + threadIdx.x % 4) * kRun; }

  DEVICE float& at(int half, int run, int lane) { return values[2 * kRun * run + lane / 2 * 4 + 2 * half + lane % 2]; }

  DEVICE void start_from(const float* bias, bool wanted = true) {
    EAVES_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      const auto vector = load<kRun>(bias + channel_of(run), wanted);
      EAVES_LANES(kRun) at(0, run, lane) = at(1, run, lane) = element(vector, lane);
    }
  }

  DEVICE void read(int half, int run, float* sums) {
    EAVES_LANES(kRun) sums[lane] = at(half, run, lane);
  }
};

/// The epilogue of one run, in pieces of kLanes channels. A negative row lies outside the result.
struct RunEpilogue {
  static constexpr int kPieces = kRun / kLanes;
  Fetched fetched[kPieces];

  static DEVICE bool inside(int row, int channel) {
    return row >= 0 && (kChannels % kTileN == 0 || channel < kChannels);
  }

  DEVICE void prepare(const Arguments& args, int row, int channel) {
    EAVES_LANES(kPieces)
      fetched[lane] = fetch(args, row, u32(channel) / kLanes + lane, inside(row, channel + lane * kLanes));
  }

  DEVICE void complete(const Arguments& args, int row, int channel, const float* sums) const {
    EAVES_LANES(kPieces) {
      if (inside(row, channel + lane * kLanes))
        finish(args, row, u32(channel) / kLanes + lane, sums + lane * kLanes, fetched[lane]);
    }
  }
};
