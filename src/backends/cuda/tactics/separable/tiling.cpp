#include "backends/cuda/tactics/separable/tiling.h"

#include <cmath>

#include "base/math.h"
#include "base/text.h"

namespace eaves::cuda::separable {
namespace {

constexpr int64_t kMostExpandingSquares = 6, kMostProjectingSquares = 10;
constexpr int64_t kMostUnrolled = 1600;
constexpr int64_t kOtherRegisters = 36;

int64_t patch_pixels(const Job& job, const Piece& tile) {
  return job.depthwise.layer.y.span(tile.down) * job.depthwise.layer.x.span(tile.across);
}

/// One chunk's phase, in cycles.
struct Phase {
  Piece piece;
  double busy = 0;     ///< Of the processor, which other blocks must wait for.
  double latency = 0;  ///< If the block has the processor to itself.

  /// `units` pieces, each of which takes a warp so many instructions, and shared memory so many cycles.
  static Phase of(const Piece& piece, int64_t units, int64_t warps, double instructions, double shared_cycles) {
    constexpr double kIssueRate = 3.2, kCyclesAnInstruction = 2.2, kPieceLatency = 90;
    const double busy = real(units) * std::hypot(instructions / kIssueRate, shared_cycles);
    const double alone = real(ceil_div(units, warps)) * (instructions * kCyclesAnInstruction + kPieceLatency);
    return {piece, busy, std::max(busy, alone)};
  }

  double cost() const { return busy + latency; }
};

/// Each operand of 16 by 16 takes shared memory four cycles, and each of their products is worth six instructions.
Phase product_phase(const Piece& piece, int64_t units, int64_t warps, int64_t slices, double other_instructions) {
  const int64_t loads = slices * (piece.down + piece.across);
  return Phase::of(piece, units, warps, real(loads + 6 * slices * piece.size()) + other_instructions, real(4 * loads));
}

double activation_instructions(const Link& link) { return 1 + 2.5 * real(std::ssize(link.match.nodes) - 1); }

void keep_better(std::optional<Phase>& best, const Phase& phase) {
  if (!best || phase.cost() < best->cost()) best = phase;
}

std::optional<Phase> plan_expansion(const Job& job, const Tiling& tiling) {
  if (!job.expansion) return Phase{};
  const int64_t strips = ceil_div(patch_pixels(job, tiling.tile), 16);
  const int64_t groups = tiling.chunk / 16;
  std::optional<Phase> best;
  for (Piece piece; piece.down <= kMostExpandingSquares; ++piece.down) {
    for (piece.across = 1; piece.size() <= kMostExpandingSquares; ++piece.across) {
      if (groups % piece.across != 0) continue;
      const double finishing =
          real(20 + 20 * piece.down) + real(piece.size()) * (12 + 8 * activation_instructions(*job.expansion));
      keep_better(best, product_phase(piece, ceil_div(strips, piece.down) * groups / piece.across, tiling.warps,
                                      job.depth() / 16, finishing));
    }
  }
  return best;
}

std::optional<Phase> plan_sliding(const Job& job, const Tiling& tiling) {
  const Layer& layer = job.depthwise.layer;
  std::optional<Phase> best;
  for (Piece piece; piece.down <= 8; ++piece.down) {
    for (piece.across = 1; piece.across <= 7 && piece.size() <= 16; ++piece.across) {
      const int64_t inputs = patch_pixels(job, piece);
      if (tiling.tile.down % piece.down != 0 || tiling.tile.across % piece.across != 0 ||
          inputs * piece.size() > kMostUnrolled)
        continue;
      const double each_pixel =
          real(2 * layer.taps()) + 2 * activation_instructions(job.depthwise) + (job.projection ? 2 : 10);
      const int64_t items = tiling.chunk / 2 * tiling.tile.size() / piece.size();
      keep_better(best, Phase::of(piece, ceil_div(items, 32), tiling.warps,
                                  real(25 + layer.taps() + 3 * inputs) + real(piece.size()) * each_pixel,
                                  1.5 * real(inputs + piece.size()) + 2 * real(layer.taps())));
    }
  }
  return best;
}

/// Each warp keeps its piece's sums through all chunks, so there must be a warp for each.
std::optional<Phase> plan_projection(const Job& job, const Tiling& tiling) {
  if (!job.projection) return Phase{};
  const int64_t strips = ceil_div(tiling.tile.size(), 16);
  const int64_t groups = ceil_div(job.projection->layer.out_channels, 16);
  std::optional<Phase> best;
  for (Piece piece; piece.down <= strips; ++piece.down)
    for (piece.across = 1; piece.across <= groups && piece.size() <= kMostProjectingSquares; ++piece.across)
      if (const int64_t units = ceil_div(strips, piece.down) * ceil_div(groups, piece.across); units <= tiling.warps)
        keep_better(best, product_phase(piece, units, tiling.warps, tiling.chunk / 16, 10));
  return best;
}

int64_t registers(const Job& job, const Tiling& tiling) {
  const int64_t expanding = 8 * tiling.expanding.size() + 4 * tiling.expanding.across + 4;
  const int64_t sliding = 2 * (job.depthwise.layer.taps() + tiling.sliding.size()) + 8;
  return round_up((job.projection ? 12 * tiling.projecting.size() : 0) + std::max(expanding, sliding) + kOtherRegisters,
                  8);
}

double estimate_us(const Job& job, const Tiling& tiling, std::span<const Phase> phases, double blocks, double bytes,
                   const Gpu& gpu) {
  constexpr double kLoadLatency = 800, kExchangeLatency = 700, kLoadRate = 45, kBarrier = 40;
  const double rounds = std::ceil(blocks / (gpu.processors * (tiling.cluster() > 2 ? 0.9 : 1)));
  const double together = std::clamp(rounds, 1.0, real(tiling.blocks_per_processor));

  const double weight_bytes = real(tiling.chunks * tiling.stage_bytes(job));
  const double input_bytes =
      real(2 * patch_pixels(job, tiling.tile) * (job.expansion ? job.depth() : tiling.chunks * tiling.chunk));
  // The first round's weights arrive while the kernel before still runs.
  const double early_share = real(tiling.stages) / real(tiling.chunks) * together / std::max(rounds, 1.0);
  const double loading = (input_bytes + weight_bytes * (1 - 0.7 * early_share)) / kLoadRate;
  const double finishing = real(tiling.tile.size() * tiling.columns) * (tiling.cluster() > 1 ? 0.2 : 0.08);

  double busy = finishing + input_bytes / 64 + weight_bytes / 128 + real(40 * tiling.warps);
  double latency = kLoadLatency + loading + finishing + (tiling.cluster() > 1 ? kExchangeLatency : 0);
  for (const Phase& phase : phases) {
    busy += real(tiling.chunks) * phase.busy;
    latency += real(tiling.chunks) * (phase.latency + kBarrier);
  }
  const double crowding = (together - 1) * std::max(busy, loading);
  const double cycles = rounds / together * overlapped(latency, crowding > 0 ? crowding + busy : 0);
  const double late_start = 2 * tiling.shared_bytes(job) > gpu.shared_bytes && 2 * blocks > gpu.processors ? 0.5 : 0;
  return gpu.step_us() - 0.3 + late_start + overlapped(cycles / (0.9 * gpu.clock_mhz), gpu.transfer_us(bytes));
}

/// Round lengths, and those that cut a side evenly into as many tiles.
std::set<int64_t> tile_sides(int64_t side) {
  std::set<int64_t> sides;
  for (const int64_t limit : {2, 4, 8, 16}) {
    sides.insert(ceil_div(side, ceil_div(side, limit)));
    if (limit < side) sides.insert(limit);
  }
  return sides;
}

/// Adds a tiling with its weights kept whole, and with them going through a ring, where those fit.
void add_stagings(const Job& job, Tiling tiling, double bytes, const Gpu& gpu, std::vector<Ranked<Tiling>>& tilings) {
  const std::array planned = {plan_expansion(job, tiling), plan_sliding(job, tiling), plan_projection(job, tiling)};
  if (!planned[0] || !planned[1] || !planned[2]) return;
  const std::array phases = {*planned[0], *planned[1], *planned[2]};
  tiling.expanding = phases[0].piece;
  tiling.sliding = phases[1].piece;
  tiling.projecting = phases[2].piece;
  if (job.projection) tiling.columns = round_up(job.projection->layer.out_channels, 16 * tiling.projecting.across);
  if (registers(job, tiling) > 248) return;

  const double blocks = optimal(tiling.blocks(job), *job.site);
  for (const int64_t stages : std::set{tiling.chunks, std::min<int64_t>(tiling.chunks, 2)}) {
    tiling.stages = stages;
    tiling.blocks_per_processor =
        std::min(gpu.blocks_with(tiling.shared_bytes(job)), 512 / registers(job, tiling) / (tiling.warps / 4));
    if (tiling.blocks_per_processor > 0)
      tilings.push_back({tiling, estimate_us(job, tiling, phases, blocks, bytes, gpu)});
  }
}

}  // namespace

int64_t Job::depth() const { return expansion ? round_up(expansion->layer.in_channels, 16) : 0; }

int64_t Tiling::stage_bytes(const Job& job) const {
  return chunk * (2 * (job.depth() + columns) + 4 * (job.depthwise.layer.taps() + 2));
}

int64_t Tiling::shared_bytes(const Job& job) const {
  const int64_t patch_rows = round_up(patch_pixels(job, tile), 16 * expanding.down);
  const int64_t tile_rows = round_up(tile.size(), 16 * projecting.down);
  const int64_t halves = patch_rows * ((job.expansion ? job.depth() : chunks * chunk) + 8) +
                         (job.expansion ? patch_rows : 1) * (chunk % 32 == 0 ? chunk + 16 : chunk) +
                         (job.projection ? tile_rows : 1) * (chunk + 8);
  const int64_t partial_bytes = cluster() > 1 ? 512 * round_up(tile_rows * columns / 128, split) : 0;
  return stages * stage_bytes(job) + 2 * halves + partial_bytes + 32;
}

Expr Tiling::blocks(const Job& job) const {
  const Layer& layer = job.depthwise.layer;
  return layer.images * ceil_div(layer.y.out, tile.down) * ceil_div(layer.x.out, tile.across) * split;
}

std::string Tiling::name() const {
  return text("{}x{} pixels, {} chunks of {}, {} stages, {} warps{}", tile.down, tile.across, chunks, chunk, stages,
              warps, split > 1 ? text(", split {}", split) : "");
}

std::vector<Ranked<Tiling>> tilings_for(const Job& job, const Gpu& gpu) {
  const Layer& layer = job.depthwise.layer;
  const auto optimum = [&](const Expr& size) { return std::max<int64_t>(evaluate(size, job.site->optimal_sizes), 1); };
  const double bytes = Workload::of(job.match, *job.site).bytes();
  const int64_t hidden = layer.out_channels;
  const int64_t most_splits = !job.projection ? 64 : gpu.has_clusters() ? 8 : 1;
  std::vector<Ranked<Tiling>> tilings;
  for (const int64_t down : tile_sides(optimum(layer.y.out))) {
    for (const int64_t across : tile_sides(optimum(layer.x.out))) {
      if (down > across && layer.x.out != across) continue;
      const int64_t tiles =
          optimum(layer.images) * ceil_div(optimum(layer.y.out), down) * ceil_div(optimum(layer.x.out), across);
      for (const int64_t chunk : {16, 32, 48, 64, 96, 128}) {
        const int64_t all_chunks = ceil_div(hidden, chunk);
        for (int64_t split = 1; split <= std::min(all_chunks, most_splits); ++split) {
          const int64_t chunks = ceil_div(all_chunks, split);
          const bool is_snug =
              (split - 1) * chunks < all_chunks && split * chunks * chunk <= round_up(hidden, 16) * 9 / 8;
          if (!is_snug || (job.projection && split > 1 && tiles * split > 4 * gpu.processors)) continue;
          for (const int64_t warps : {4, 8})
            add_stagings(job,
                         {.tile = {down, across}, .chunk = chunk, .chunks = chunks, .split = split, .warps = warps},
                         bytes, gpu, tilings);
        }
      }
    }
  }
  return tilings;
}

}  // namespace eaves::cuda::separable
