// What one launch of kernels/wgmma_conv.cuh can compute.
#pragma once

#include "backends/cuda/tactics/layer_tactic.h"
#include "backends/cuda/tactics/link.h"

namespace eaves::cuda::wgmma {

/// The kernel's main loop computes `layer`, and its ending does the rest.
struct Job : Problem {
  enum class Ending {
    Store,      ///< One link.
    Siblings,   ///< Links that read one input alike. `layer` has the channels of all, each padded to kSiblingMultiple.
    Pool,       ///< A link, and one that pools its result over 2 by 2 pixels.
    Chain,      ///< A link, and one or two pointwise ones, each of which reads the one before.
    Normalize,  ///< A link, and the rest of the match normalises its result over the channels.
    Thin,       ///< A link, and a convolution of its result to a few channels, which keeps the image's size.
  };

  Ending ending = Ending::Store;
  Links links;
  /// With Normalize: a last node, if any, that quantises the result, which is then stored in both forms.
  const Node* quantisation = nullptr;
};

inline constexpr int64_t kSiblingMultiple = 32;
/// The most channels of a tile.
inline constexpr int64_t kWidestTile = 256;

/// The most blocks of a cluster.
inline constexpr int64_t kLargestCluster = 8;
/// The side of the squares of pixels that a thin ending works on.
inline constexpr int64_t kSquare = 16;

/// The jobs with one kind of ending whose first link starts at `anchor`.
std::vector<Job> jobs_at(const Node& anchor, Job::Ending ending, const Site& site);

/// How a chain's later layers are cut up. kernels/wgmma_chain.cuh explains the terms.
struct Tail {
  int64_t second_n = 0, third_n = 0;
  int64_t chunks = 0, stage_bytes = 0;

  /// All zeros for another ending.
  Tail(const Job& job, int64_t tile_n);

  int64_t columns() const { return chunks * second_n + third_n; }
};

}  // namespace eaves::cuda::wgmma
