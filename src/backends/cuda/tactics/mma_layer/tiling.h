// The ways in which kernels/mma_layer.cuh can cut up a layer. That file explains the terms.
#pragma once

#include "backends/cuda/tactics/operands.h"
#include "base/math.h"

namespace eaves::cuda::mma {

/// Which taps a step holds.
struct Feed {
  int64_t step_taps = 1;
  int64_t tap_shift = 0;  ///< Above 0 for strips.
  Expr pitch;             ///< The positions in a line.

  bool has_parts() const { return step_taps > 1 && tap_shift == 0; }
};

struct Tiling {
  int64_t warp_m = 64, warp_n = 64;
  int64_t warps_m = 1, warps_n = 1, split = 1;
  int64_t row_bytes = 64;
  int64_t step_taps = 1, tap_shift = 0;
  int64_t chunks = 1;  ///< Of row_bytes each, to cover the input channels that a tile's filters read.
  int64_t steps = 1;
  int64_t stages = 2;
  int64_t blocks_per_processor = 1;

  int64_t block_m() const { return warps_m * warp_m; }
  int64_t block_n() const { return warps_n * warp_n; }
  int64_t warps() const { return warps_m * warps_n * split; }
  int64_t threads() const { return 32 * warps(); }
  int64_t turns() const { return step_taps * row_bytes / 32 / split; }

  int64_t staged_rows() const { return block_m() + (step_taps - 1) * tap_shift; }
  int64_t weight_bytes() const { return step_taps * block_n() * row_bytes; }  ///< In a stage.
  int64_t stage_bytes() const { return round_up(staged_rows(), 8) * row_bytes + weight_bytes(); }
  int64_t shared_bytes() const;

  /// What each thread copies for a step.
  int64_t pixel_copies() const { return ceil_div(staged_rows() * row_bytes, 16 * threads()); }
  int64_t copies() const { return pixel_copies() + ceil_div(weight_bytes(), 16 * threads()); }

  std::string name() const;
  bool operator==(const Tiling&) const = default;
};

std::vector<Feed> feeds_for(const Problem& problem);

inline Expr positions_of(const Layer& layer, const Feed& feed) { return layer.images * layer.y.out * feed.pitch; }

/// Every tiling that fits the GPU and is not plainly wasteful. `positions` is positions_of() at the optimal sizes.
std::vector<Tiling> tilings_for(const Problem& problem, const Feed& feed, int64_t positions, const Gpu& gpu);

double estimate_us(const Problem& problem, const Tiling& tiling, int64_t positions, const Gpu& gpu);

}  // namespace eaves::cuda::mma
