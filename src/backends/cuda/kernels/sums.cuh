// The sums of a warp's 16 rows, as mma.sync and wgmma both lay them out.
//
// A thread holds rows lane / 4 and lane / 4 + 8 (its two "halves"), and two adjacent columns of every eight. The
// weights' channels are permuted when they are packed, so that those columns are runs of adjacent channels, and each
// run is stored at once.
#pragma once

template <int Columns, int Run>
struct Sums {
  static constexpr int kRuns = Columns / (4 * Run);  // In each of a thread's rows.
  float values[Columns / 2];

  /// The first channel of one of this thread's runs, within the tile.
  static DEVICE int channel_of(int run) { return (4 * run + threadIdx.x % 4) * Run; }

  DEVICE float& at(int half, int run, int lane) { return values[2 * Run * run + lane / 2 * 4 + 2 * half + lane % 2]; }

  DEVICE void start_from(const float* bias, bool wanted = true) {
    EAVES_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      const auto vector = load<Run>(bias + channel_of(run), wanted);
      EAVES_LANES(Run) at(0, run, lane) = at(1, run, lane) = element(vector, lane);
    }
  }

  DEVICE void read(int half, int run, float* sums) {
    EAVES_LANES(Run) sums[lane] = at(half, run, lane);
  }
  DEVICE void write(int half, int run, const float* sums) {
    EAVES_LANES(Run) at(half, run, lane) = sums[lane];
  }
};

/// The epilogue of one run, in the pieces that `Epilogue` takes. A negative row lies outside the result.
template <class Epilogue, int Channels, int Columns, int Run>
struct EpilogueOfRun {
  static constexpr int kPiece = Epilogue::kLanes, kPieces = Run / kPiece;
  typename Epilogue::Fetched fetched[kPieces];

  static DEVICE bool inside(int row, int channel) {
    return row >= 0 && (Channels % Columns == 0 || channel < Channels);
  }

  template <class Arguments>
  DEVICE void prepare(const Arguments& args, int row, int channel) {
    EAVES_LANES(kPieces)
      fetched[lane] = Epilogue::fetch(args, row, u32(channel) / kPiece + lane, inside(row, channel + lane * kPiece));
  }

  template <class Arguments, class Float>
  DEVICE void complete(const Arguments& args, int row, int channel, Float* sums) const {
    EAVES_LANES(kPieces) {
      if (inside(row, channel + lane * kPiece))
        Epilogue::finish(args, row, u32(channel) / kPiece + lane, sums + lane * kPiece, fetched[lane]);
    }
  }
};
