// The ways in which kernels/wgmma_conv.cuh can cut up a layer. That file explains the terms.
#pragma once

#include "backends/cuda/tactics/operands.h"
#include "backends/cuda/tactics/wgmma/job.h"

namespace eaves::cuda::wgmma {

enum class Feed { Matrix, Im2col, Halo };

struct Tiling {
  Feed feed = Feed::Matrix;
  int64_t parts = 1;
  int64_t row_bytes = 128;
  int64_t warpgroups = 1;
  int64_t subtiles = 1;  ///< For each warpgroup.
  int64_t tile_n = 64;
  int64_t run = 8;
  int64_t tail_registers = 0;  ///< What a chain holds beyond the first layer's sums.
  int64_t split = 1;
  bool pair = false;
  int64_t across = 1;  ///< The tiles side by side whose endings work together.
  bool persistent = false;
  int64_t blocks_per_processor = 1;

  // These follow from the above, by what fits into shared memory.
  int64_t chunks = 1;  ///< Of row_bytes each, to cover the input channels that a tile's filters read.
  int64_t step_taps = 1;
  int64_t input_stages = 1, weight_stages = 1, tail_stages = 0;
  bool resident_weights = false;
  int64_t stagger = 0;

  int64_t tile_subtiles() const { return warpgroups * subtiles; }
  /// The blocks that share a tile's work.
  int64_t team() const { return pair ? 2 : split; }
  int64_t cluster() const { return team() * across; }
  int64_t accumulators() const { return subtiles * tile_n / 2; }
  /// Only 8-bit results have runs of 16, whose scales and biases need more registers than the main loop gives back.
  int64_t held_registers() const { return accumulators() + tail_registers + (run > 8 ? 16 : 0); }
  /// Several warpgroups with many accumulators borrow the registers of another, which does the streaming.
  bool trades_registers() const {
    return warpgroups > 2 || (warpgroups == 2 && held_registers() > (tail_registers > 0 ? 0 : 96));
  }
  int64_t threads() const { return 128 * warpgroups + (trades_registers() ? 128 : 64); }
  /// What each multiplying thread may use.
  int64_t registers() const;

  std::string name() const;
  bool operator==(const Tiling&) const = default;
};

/// The sizes that follow from a layer and a tiling.
struct Geometry {
  int64_t patch_y, patch_x;
  int64_t slab_taps, slabs;
  int64_t slab_bytes;  ///< As copied. The stage is padded beyond that.
  int64_t input_stage_bytes, weight_stage_bytes;
  int64_t ending_bytes;  ///< What the ending exchanges through shared memory.
  int64_t table_bytes;   ///< Its constants by channel. They come last.
  int64_t tiles_n;
  Tail tail;

  Geometry(const Job& job, const Tiling& tiling);

  int64_t shared_bytes(const Tiling& tiling) const;
};

/// Of how many `units`, each a run of one row, the registers that the sums leave can hold what a link's epilogue reads.
int64_t units_fetched_ahead(const Job& job, const Link& link, const Tiling& tiling, int64_t run, int64_t units);

/// How many subtiles of 64 pixels cover the result.
Expr subtiles_of(const Job& job, Feed feed);

/// Every tiling that fits the GPU and is not plainly wasteful.
std::vector<Tiling> tilings_for(const Job& job, Feed feed, const Gpu& gpu);

/// The cost model. `subtiles` is subtiles_of() at the optimal sizes.
double estimate_us(const Job& job, const Tiling& tiling, double subtiles, const Gpu& gpu);

}  // namespace eaves::cuda::wgmma
