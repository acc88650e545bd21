// The sums and the epilogue of a kernel that computes one layer, in tiles of kTileN channels and runs of kRun.

#include "sole_epilogue.cuh"
#include "sums.cuh"

using Accumulators = Sums<kTileN, kRun>;
constexpr int kRuns = Accumulators::kRuns;

using RunEpilogue = EpilogueOfRun<SoleEpilogue, kChannels, kTileN, kRun>;
