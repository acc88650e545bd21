// A model of one processor's time, in cycles. It only has to put the best tiling among its first dozen.
#include <algorithm>
#include <cmath>

#include "backends/cuda/tactics/mma_layer/tiling.h"

namespace eaves::cuda::mma {
namespace {

constexpr double kLoadLatency = 700;
constexpr double kBlockStart = 500;
constexpr double kBarrier = 50;
constexpr double kTurnLatency = 35;
constexpr double kSharedRate = 128;
/// Bytes a cycle from the second-level cache: for one processor, and for each when all ask at once.
constexpr double kLoneLoadRate = 50, kCrowdedLoadRate = 28;
constexpr double kStoreRate = 32;

/// The time of activities that overlap nearly wholly.
double side_by_side(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

/// One block's step, when `together` blocks share a processor and `busy` processors share the cache.
double step_cycles(const Problem& problem, const Tiling& tiling, double together, double busy, const Gpu& gpu) {
  const double warp_turns = real(tiling.warps() * tiling.turns());
  const double products = real(tiling.warp_m / 16 * tiling.warp_n / 8);
  const double fragments = real((tiling.warp_m + tiling.warp_n) / 16);
  const double roundings = problem.multiply == Multiply::Tf32 ? real(tiling.warp_m) / 2 : 0;
  const double copying = real(tiling.warps() * (4 * tiling.pixel_copies() + 3 * tiling.copies() + 20));

  // A scheduler with one warp cannot hide what that warp waits for.
  const double lonely = together * real(tiling.warps()) < 8 ? 1.2 : 1;
  const double multiplying = warp_turns * products * product_cycles(gpu) * lonely;
  const double reading = (warp_turns * fragments * 512 + real(tiling.stage_bytes())) / kSharedRate;
  const double issuing = (warp_turns * (2 * products + fragments + roundings) + copying) / 4 * lonely;

  const double scatter = tiling.row_bytes == 32 ? 2 : tiling.row_bytes == 64 ? 1.25 : 1;
  const double loading = (real(tiling.staged_rows() * tiling.row_bytes) * scatter + real(tiling.weight_bytes())) /
                         std::min(kLoneLoadRate, kCrowdedLoadRate * gpu.processors / busy);
  const double lead = tiling.stages > 2 ? real(tiling.stages) - 1.5 : 1;
  const double waiting = tiling.stages > tiling.steps ? 0 : (kLoadLatency + loading / 2) / lead;
  return side_by_side({multiplying, reading, issuing, loading,
                       std::max(waiting, kTurnLatency * real(tiling.turns())) / together}) +
         kBarrier / together;
}

}  // namespace

double estimate_us(const Problem& problem, const Tiling& tiling, int64_t positions, const Gpu& gpu) {
  const int64_t tiles_n = ceil_div(problem.layer.out_channels, tiling.block_n());
  const double blocks = std::max(real(ceil_div(positions, tiling.block_m()) * tiles_n), 1.0);
  const double rounds = std::ceil(blocks / gpu.processors);
  const double together = std::min(rounds, real(tiling.blocks_per_processor));
  const double working =
      real(tiling.steps) * step_cycles(problem, tiling, together, std::min<double>(blocks, gpu.processors), gpu);

  // With a split depth, only the first of its warps finishes a tile.
  const double results = real(tiling.block_m() * tiling.block_n());
  const double bytes_each = problem.work.written_bytes / std::max(problem.work.results, 1.0);
  const double lanes = 25 * real(std::min<int64_t>(tiling.warps_m * tiling.warps_n, 4));
  const double finishing = results * std::max(bytes_each / kStoreRate, (2 + problem.work.instructions) / lanes) +
                           (tiling.split > 1 ? 2 * kBarrier + results * real(tiling.split) / 12 : 0);
  const double pausing = kBlockStart + 25 * real(tiling.pixel_copies()) + kLoadLatency;

  // While one block starts or finishes, the others on its processor work.
  const double tile = side_by_side({working + finishing / together, (working + finishing + pausing) / together});
  const double cycles = together > 1 ? rounds * tile + pausing : rounds * (working + finishing + pausing);
  const double weight_bytes = real(tiles_n * tiling.steps * tiling.weight_bytes());
  return gpu.step_us() - kLoadLatency / gpu.clock_mhz +
         side_by_side({cycles / (0.88 * gpu.clock_mhz), gpu.transfer_us(problem.work.bytes() + weight_bytes)});
}

}  // namespace eaves::cuda::mma
