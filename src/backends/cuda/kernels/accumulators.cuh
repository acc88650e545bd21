// The sums and the epilogue of a kernel that computes one layer, in tiles of kTileN channels and runs of kRun.

#include "sole_epilogue.cuh"

using Accumulators = Sums<kTileN, kRun>;
constexpr int kRuns = Accumulators::kRuns;

using RunEpilogue = EpilogueOfRun<SoleEpilogue, kChannels, kTileN, kRun>;

/// The order in which a thread finishes its units, each of which is one run of one of its `Rows` rows.
template <int Rows>
struct Units {
  static constexpr int kCount = Rows * kRuns;

  static DEVICE constexpr int row_of(int unit) { return kEightBits ? unit % Rows : unit / kRuns; }
  static DEVICE constexpr int run_of(int unit) { return kEightBits ? unit / Rows : unit % kRuns; }
};
