// A model of one processor's time, in cycles. It only has to put the best tiling among its first dozen.
#include <algorithm>
#include <cmath>

#include "backends/cuda/tactics/wgmma/tiling.h"

namespace eaves::cuda::wgmma {
namespace {

constexpr double kLoadLatency = 700;
constexpr double kBlockStart = 900;
constexpr double kSplitExchange = 700;
constexpr double kStepOverhead = 40;
constexpr double kChunkLatency = 400;
/// Bytes a cycle from the second-level cache: for one processor, and for each when all ask at once.
constexpr double kLoneLoadRate = 60, kSharedLoadRate = 38;
constexpr double kStoreRate = 40;

/// What an ending that reduces takes beyond an epilogue, for one tile.
double reducing_cycles(const Job& job, const Tiling& tiling) {
  const auto sums = static_cast<double>(64 * tiling.tile_subtiles() * tiling.tile_n);
  if (job.ending == Job::Ending::Normalize) return 600 + sums / 12 + (tiling.across > 1 ? 2 * kSplitExchange : 0);
  if (job.ending != Job::Ending::Thin) return 0;
  const Layer& last = job.links[1].layer;
  return 400 + static_cast<double>(last.taps() * last.out_channels) * (sums / 100 + 30);
}

/// An 8-bit epilogue is so short that it waits for each batch of a residual that did not fit the registers at first.
double waiting_cycles(const Job& job, const Tiling& tiling) {
  if (!has_8_bits(job.multiply) || job.ending != Job::Ending::Store) return 0;
  const int64_t units = tiling.accumulators() / tiling.run;
  const int64_t ahead = units_fetched_ahead(job, job.links[0], tiling, tiling.run, units);
  return kLoadLatency / 2 * static_cast<double>(units - ahead) / static_cast<double>(ahead * tiling.split);
}

}  // namespace

double estimate_us(const Job& job, const Tiling& tiling, double subtiles, const Gpu& gpu) {
  const Geometry geometry(job, tiling);
  const double tile_n = real(tiling.tile_n);
  const double tile_subtiles = real(tiling.tile_subtiles());
  const double blocks = std::ceil(subtiles / tile_subtiles) * real(geometry.tiles_n * tiling.split);
  // Clusters do not straddle groups of processors, so larger ones leave some idle.
  const double processors = gpu.processors * (tiling.cluster() > 2 ? 0.9 : 1);
  const double rounds = std::ceil(blocks / processors);
  const double together = std::clamp(rounds, 1.0, real(tiling.blocks_per_processor));

  // One tile. A product reads both its operands from shared memory, at 128 bytes a cycle.
  const double slabs = std::ceil(real(geometry.slabs) / real(tiling.split));
  const double steps = slabs * real(geometry.slab_taps / tiling.step_taps);
  const double slices = slabs * real(geometry.slab_taps * tiling.row_bytes / 32);
  const double multiplying = slices * tile_subtiles * std::max(tile_n / 2, 16 + tile_n / 4) +
                             steps * kStepOverhead / (together * real(tiling.warpgroups));

  // A chain's later layers wait for each of their products.
  const Tail& tail = geometry.tail;
  const double tail_bytes = real(tail.chunks * tail.stage_bytes);
  const double chaining =
      std::max(tile_subtiles * tail_bytes / 64, (tail_bytes / 64 + real(tail.chunks) * kChunkLatency) / together);
  const double tail_share = tiling.tail_stages == tail.chunks ? 0.5 / rounds : 1;

  const double input_bytes = slabs * real(geometry.slab_bytes) *
                             (tiling.row_bytes == 32   ? 1.8
                              : tiling.row_bytes == 64 ? 1.15
                                                       : 1);
  const double weight_share = tiling.resident_weights ? (tiling.persistent ? 0.5 / rounds : 0.5)
                              : tiling.pair           ? 0.5
                                                      : 1;
  const double rate = std::min(kLoneLoadRate, kSharedLoadRate * gpu.processors / std::clamp(blocks, 1.0, processors));
  const double input_trips = slabs / std::max(real(tiling.input_stages) - 0.7, 1.0);
  const double weight_trips = tiling.resident_weights ? 0 : steps / (real(tiling.weight_stages) - 0.7);
  const double loading =
      std::max((input_bytes + weight_share * slices * 32 * tile_n + tail_share * tail_bytes) / rate,
               (std::max(input_trips, weight_trips) - (tiling.persistent ? 0 : 1)) * kLoadLatency / together);

  const double results = 64 * tile_subtiles * (tail.chunks > 0 ? real(tail.columns()) : tile_n) / real(tiling.split);
  const double bytes_each = job.work.written_bytes / std::max(job.work.results, 1.0);
  const double finishing = results * std::max(bytes_each / kStoreRate, (2 + job.work.instructions) / 100) +
                           (tiling.split > 1 ? kSplitExchange + results * real(tiling.split) / 8 : 0) +
                           reducing_cycles(job, tiling) + waiting_cycles(job, tiling);

  const double working = overlapped(multiplying + chaining, loading);
  const double pausing = finishing + (tiling.persistent ? 200 : kBlockStart + kLoadLatency);
  const double hidden = together > 1 ? 1 - 0.6 / together : tiling.stagger > 0 ? 0.5 : 0;
  const double tile = working + pausing - hidden * std::min(working, pausing) - (together > 1 ? pausing * 0.2 : 0);
  const double cycles = std::max(rounds - 1, 0.0) * tile + working + finishing;

  // A block that fills its processor keeps the next kernel from starting early.
  const double late_start = 2 * geometry.shared_bytes(tiling) > gpu.shared_bytes ? 0.3 : 0;
  const double weight_bytes = real(geometry.tiles_n * tiling.split) * slices * 32 * tile_n + tail_bytes;
  // Fitted on layers of 8 bits, which are too short to make up for the meetings of a pair unless they are large.
  const double pairing = tiling.pair && has_8_bits(job.multiply) ? 2.5 : 0;
  return gpu.step_us() + late_start + pairing +
         overlapped(cycles / (0.88 * gpu.clock_mhz), gpu.transfer_us(job.work.bytes() + weight_bytes));
}

}  // namespace eaves::cuda::wgmma
