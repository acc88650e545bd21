// The ways in which kernels/separable.cuh can cut up its layers. That file explains the terms.
#pragma once

#include "backends/cuda/gpu.h"
#include "backends/cuda/tactics/link.h"
#include "backends/cuda/tactics/shortlist.h"
#include "backends/cuda/tactics/workload.h"

namespace eaves::cuda::separable {

/// It has at least one of the pointwise layers.
struct Job {
  std::optional<Link> expansion;
  Link depthwise;
  std::optional<Link> projection;
  Match match;
  const Site* site;

  const Layer& first() const { return expansion ? expansion->layer : depthwise.layer; }
  /// The expansion's depth as it is multiplied, or 0.
  int64_t depth() const;
};

/// A part of a phase that one warp or thread takes at a time: strips by groups, or pixels down by across.
struct Piece {
  int64_t down = 1, across = 1;

  int64_t size() const { return down * across; }
};

struct Tiling {
  Piece tile;
  int64_t chunk = 0, chunks = 0, split = 1, warps = 0;

  // These follow from the above.
  Piece expanding, sliding, projecting;
  int64_t columns = 0;  ///< The projection's channels as they are multiplied, or 0.
  int64_t stages = 0, blocks_per_processor = 1;

  int64_t cluster() const { return columns > 0 ? split : 1; }
  int64_t stage_bytes(const Job& job) const;
  int64_t shared_bytes(const Job& job) const;
  Expr blocks(const Job& job) const;
  std::string name() const;
};

/// Every tiling that fits the GPU, with the cost model's estimate.
std::vector<Ranked<Tiling>> tilings_for(const Job& job, const Gpu& gpu);

}  // namespace eaves::cuda::separable
