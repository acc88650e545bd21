#include "backends/cuda/tactics/mma_layer/tiling.h"

#include <algorithm>
#include <array>

#include "backends/cuda/tactics/filters.h"
#include "base/text.h"

namespace eaves::cuda::mma {
namespace {

constexpr int64_t kMostPositions = int64_t{1} << 30;
constexpr int64_t kLongestStrip = 7, kWidestReach = 33;
constexpr int64_t kMostCopies = 20, kMostTurns = 14, kMostStages = 6;
/// What a thread needs besides its sums, its operands and its copies.
constexpr int64_t kOtherRegisters = 28;

/// Warps down, across and in depth.
constexpr auto kWarpGrids = std::to_array<std::array<int64_t, 3>>({{4, 1, 1},
                                                                   {2, 2, 1},
                                                                   {1, 4, 1},
                                                                   {8, 1, 1},
                                                                   {4, 2, 1},
                                                                   {2, 4, 1},
                                                                   {2, 1, 2},
                                                                   {1, 2, 2},
                                                                   {2, 2, 2},
                                                                   {1, 1, 4},
                                                                   {2, 1, 4},
                                                                   {1, 2, 4},
                                                                   {1, 1, 8}});

int64_t registers_needed(const Tiling& tiling, const Gpu& gpu) {
  return tiling.warp_m * tiling.warp_n / 32 + (tiling.warp_m + tiling.warp_n) / 2 + 2 * tiling.pixel_copies() +
         (gpu.has_async_copies() ? 0 : 4 * tiling.copies()) + kOtherRegisters;
}

/// Adds the ways of sharing a processor between more blocks and longer rings.
void add_rings(Tiling tiling, int64_t tiles, const Gpu& gpu, std::vector<Tiling>& tilings) {
  if (tiling.copies() > kMostCopies || tiling.turns() > kMostTurns) return;
  const int64_t longest = gpu.has_async_copies() ? std::min(tiling.steps + 1, kMostStages) : 2;
  int64_t shortest = 2;
  for (int64_t blocks = std::min<int64_t>(ceil_div(tiles, gpu.processors), 4); blocks > 0; --blocks) {
    if (registers_needed(tiling, gpu) > std::min<int64_t>(65536 / (blocks * tiling.threads()) / 8 * 8, 255)) continue;
    tiling.blocks_per_processor = blocks;
    for (tiling.stages = longest; tiling.stages >= shortest; --tiling.stages) {
      if (tiling.shared_bytes() > gpu.shared_bytes_for_each_of(blocks)) continue;
      tilings.push_back(tiling);
      shortest = tiling.stages + 1;
    }
  }
}

/// Whether a tile is no larger than `count` needs.
bool is_snug(int64_t tile, int64_t count) {
  return 3 * round_up(count, tile) <= 4 * round_up(count, 32) && (tile == 16 || count > 16);
}

}  // namespace

int64_t Tiling::shared_bytes() const {
  const int64_t partial_sums = (split - 1) * block_m() * block_n() * 4;
  return std::max(std::min(stages, steps) * stage_bytes(), partial_sums);
}

std::string Tiling::name() const {
  return text("{} {}x{}x{}B, warps of {}x{}{}, {} stages, {} blocks", tap_shift > 0 ? "strips" : "gathered", block_m(),
              block_n(), row_bytes, warp_m, warp_n, split > 1 ? text(", split {}", split) : "", stages,
              blocks_per_processor);
}

std::vector<Feed> feeds_for(const Problem& problem) {
  const Layer& layer = problem.layer;
  const Layer::Axis& x = layer.x;
  std::vector<Feed> feeds = {{.step_taps = layer.taps() == 1 ? weight_parts(problem) : 1, .pitch = x.out}};
  if (x.stride == 1 && x.filter > 1 && x.filter <= kLongestStrip && x.reach() <= kWidestReach) {
    // The padding that starts a line also ends the one before.
    const Expr shared_padding = clamp(min(x.pad_before, x.pad_after), 0, x.reach() - 1);
    feeds.push_back({x.filter, x.dilation, x.out + (x.reach() - 1) - shared_padding});
  }
  std::erase_if(feeds, [&](const Feed& feed) { return positions_of(layer, feed)->range.max > kMostPositions; });
  return feeds;
}

std::vector<Tiling> tilings_for(const Problem& problem, const Feed& feed, int64_t positions, const Gpu& gpu) {
  const Layer& layer = problem.layer;
  const int64_t chunk_steps = feed.tap_shift > 0 ? layer.y.filter : layer.taps();
  std::vector<Tiling> tilings;
  for (const auto& [warps_m, warps_n, split] : kWarpGrids) {
    for (const int64_t warp_n : {16, 32, 48, 64}) {
      if (!is_snug(warps_n * warp_n, layer.out_channels)) continue;
      const int64_t span_bytes = input_span(problem, warps_n * warp_n) * operand_bytes(problem.multiply);
      for (const int64_t warp_m : {16, 32, 64}) {
        Tiling tiling{warp_m, warp_n, warps_m, warps_n, split, 0, feed.step_taps, feed.tap_shift};
        const int64_t tiles = ceil_div(positions, tiling.block_m()) * ceil_div(layer.out_channels, tiling.block_n());
        if (warp_m > 16 && tiling.block_m() >= 2 * positions) continue;
        if (split > 1 && tiles > 3 * gpu.processors) continue;
        for (tiling.row_bytes = 32 * split; tiling.row_bytes <= std::max<int64_t>(64 * split, 128);
             tiling.row_bytes *= 2) {
          if (round_up(span_bytes, tiling.row_bytes) >= 2 * round_up(span_bytes, 32)) break;
          tiling.chunks = ceil_div(span_bytes, tiling.row_bytes);
          tiling.steps = tiling.chunks * chunk_steps;
          add_rings(tiling, tiles, gpu, tilings);
        }
      }
    }
  }
  return tilings;
}

}  // namespace eaves::cuda::mma
