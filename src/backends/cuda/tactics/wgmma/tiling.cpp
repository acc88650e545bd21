#include "backends/cuda/tactics/wgmma/tiling.h"

#include <algorithm>
#include <array>

#include "backends/cuda/tactics/filters.h"
#include "base/elements.h"
#include "base/math.h"
#include "base/text.h"

namespace eaves::cuda::wgmma {
namespace {

constexpr int64_t kMostAccumulators = 128;
constexpr int64_t kMostBoxRows = 256;
constexpr int64_t kMostStages = 32;
/// What a thread needs besides its accumulators.
constexpr int64_t kOtherRegisters = 32;

/// Widths that leave few columns idle, and are the narrowest that make their number of tiles.
std::vector<int64_t> tile_widths(int64_t channels) {
  std::vector<int64_t> widths;
  for (const int64_t width : {8, 16, 32, 64, 96, 128, 160, 192, 224, 256}) {
    const bool saves_a_tile = widths.empty() || ceil_div(channels, width) < ceil_div(channels, widths.back());
    const bool is_snug = round_up(channels, width) <= round_up(channels, 32) * 4 / 3;
    if (saves_a_tile && is_snug && (width >= 16 || channels <= 32)) widths.push_back(width);
  }
  return widths;
}

/// A layer that another one follows is one tile, and that one's depth. A normalised row lies within a cluster.
std::vector<int64_t> tile_widths(const Job& job) {
  const int64_t channels = job.layer.out_channels;
  if (job.ending == Job::Ending::Chain || job.ending == Job::Ending::Thin)
    return {round_up(channels, channels > 16 ? 32 : 32 / operand_bytes(job.multiply))};
  std::vector<int64_t> widths = tile_widths(channels);
  if (job.ending == Job::Ending::Normalize)
    std::erase_if(widths, [&](int64_t width) { return ceil_div(channels, width) > kLargestCluster; });
  return widths;
}

/// Whether the ending can work on a tile of this many subtiles for each of this many warpgroups.
bool suits_ending(const Job& job, int64_t warpgroups, int64_t each) {
  switch (job.ending) {
    case Job::Ending::Chain: return each == 1;
    case Job::Ending::Normalize: return each <= 2;
    case Job::Ending::Thin: return warpgroups == 2 && each == 2;
    default: return true;
  }
}

int64_t ending_bytes_for(const Job& job, const Tiling& tiling) {
  if (job.ending == Job::Ending::Thin)
    return job.links[1].layer.taps() * job.links[1].layer.out_channels * kSquare * kSquare * 4;
  if (tiling.across > 1) return tiling.warpgroups * tiling.across * 1024;
  return tiling.split > 1 ? tiling.tile_subtiles() * 64 * tiling.tile_n * 4 : 0;
}

/// What kernels/constant_table.cuh may need.
int64_t table_bytes_for(const Job& job, int64_t tile_n, const Tail& tail) {
  if (!has_8_bits(job.multiply)) return 0;
  const auto each_channel = [](const Link& link) {
    int64_t bytes = 0;
    for (const Value* input : link.match.inputs)
      if (input->constant && input != link.layer.weights) bytes += std::max<int64_t>(byte_size(input->dtype(), 1), 4);
    return std::max<int64_t>(bytes, 4);
  };
  int64_t bytes = 0;
  switch (job.ending) {
    case Job::Ending::Chain:
      return tile_n * each_channel(job.links[0]) + tail.chunks * tail.second_n * each_channel(job.links[1]) +
             tail.third_n * each_channel(job.links.back());
    case Job::Ending::Siblings:
      for (const Link& link : job.links) bytes = std::max(bytes, each_channel(link));
      return tile_n * bytes;
    default:
      for (const Link& link : job.links) bytes += each_channel(link);
      return tile_n * bytes;
  }
}

/// The first layer's result as an operand, a chunk of the second both as sums and as an operand, and the third's sums.
int64_t tail_registers(const Job& job, int64_t tile_n) {
  const Tail tail(job, tile_n);
  if (tail.chunks == 0) return 0;
  const int64_t operands = (tile_n + tail.second_n) * operand_bytes(job.multiply) / 8;
  return std::max<int64_t>(operands + (tail.second_n + tail.third_n - tile_n) / 2, 8);
}

/// Wide rows copy fastest, and narrow ones waste the least on padding and make the smallest stages.
std::vector<int64_t> row_widths(int64_t span_bytes, Feed feed) {
  std::vector<int64_t> widths;
  for (const int64_t width : {128, 64, 32}) {
    const bool is_snug = round_up(span_bytes, width) < 2 * round_up(span_bytes, 32);
    const bool pads_less = widths.empty() || round_up(span_bytes, width) < round_up(span_bytes, widths.back());
    if (is_snug && (pads_less || (feed == Feed::Halo && width == 64))) widths.push_back(width);
  }
  return widths;
}

/// Shares a block's memory out between the two rings. Returns false if they would be too short to stream.
bool allot_stages(const Job& job, Tiling& tiling, const Gpu& gpu) {
  const Layer& layer = job.layer;
  // A step should hold enough products to be worth its barriers.
  constexpr int64_t kLargestWeightStage = 12 << 10;
  if (tiling.feed == Feed::Halo)
    for (const int64_t taps : {layer.x.filter, layer.taps()})
      if (taps * tiling.tile_n * tiling.row_bytes <= kLargestWeightStage) tiling.step_taps = taps;
  if (tiling.feed == Feed::Matrix) tiling.step_taps = tiling.parts;

  const Geometry geometry(job, tiling);
  const int64_t budget = gpu.shared_bytes_for_each_of(tiling.blocks_per_processor);
  const int64_t slabs = ceil_div(geometry.slabs, tiling.split);
  const int64_t slab_steps = geometry.slab_taps / tiling.step_taps;
  const int64_t steps = slabs * slab_steps;
  const int64_t useful_inputs = tiling.persistent ? std::max<int64_t>(2 * slabs, 4) : slabs;
  const auto take = [&](int64_t input_stages, int64_t weight_stages) {
    Tiling larger = tiling;
    larger.input_stages = input_stages;
    larger.weight_stages = weight_stages;
    if (geometry.shared_bytes(larger) > budget || std::max(input_stages, weight_stages) > kMostStages) return false;
    tiling = larger;
    return true;
  };

  const int64_t fewest_inputs = std::min<int64_t>(useful_inputs, 2);
  // Weights are better kept than streamed, if that leaves the inputs a fair ring.
  tiling.resident_weights = !tiling.pair && take(std::min<int64_t>(useful_inputs, slab_steps > 1 ? 2 : 4), steps);
  if (!tiling.resident_weights &&
      !take(fewest_inputs, std::min<int64_t>(steps + (tiling.persistent ? 1 : 0), slab_steps > 1 ? 3 : 2)))
    return false;
  while (true) {
    const bool weights_grow = !tiling.resident_weights && (tiling.persistent || tiling.weight_stages < steps);
    const bool inputs_grow = tiling.input_stages < useful_inputs;
    const bool weights_lag = tiling.weight_stages <= (tiling.input_stages - 1) * slab_steps + 1;
    if (weights_grow && (weights_lag || !inputs_grow) && take(tiling.input_stages, tiling.weight_stages + 1)) continue;
    if (inputs_grow && take(tiling.input_stages + 1, tiling.weight_stages)) continue;
    if (!weights_grow || slab_steps == 1 || !take(tiling.input_stages, tiling.weight_stages + 1)) break;
  }
  tiling.resident_weights |= !tiling.persistent && !tiling.pair && tiling.weight_stages == steps;

  if (tiling.persistent && tiling.warpgroups > 1 && job.ending != Job::Ending::Thin) {
    const int64_t room =
        std::min((tiling.input_stages - 1) * slab_steps, tiling.resident_weights ? steps : tiling.weight_stages - 1);
    tiling.stagger = std::min(room, steps) / tiling.warpgroups;
  }
  return true;
}

/// Adds the ways of spreading tiles of one shape over the GPU.
void add_schedules(const Job& job, Tiling tiling, int64_t subtiles, const Gpu& gpu, std::vector<Tiling>& tilings) {
  const Geometry geometry(job, tiling);
  const int64_t tiles_m = ceil_div(subtiles, tiling.tile_subtiles());
  const int64_t tiles = tiles_m * geometry.tiles_n;
  const bool stores_its_sums = job.ending == Job::Ending::Store || job.ending == Job::Ending::Siblings;
  const auto offer = [&](int64_t split, bool pair, bool persistent) {
    Tiling scheduled = tiling;
    scheduled.split = split;
    scheduled.pair = pair;
    scheduled.persistent = persistent;
    // A chain's later weights stay if they fit, and otherwise get a short ring.
    const int64_t chunks = geometry.tail.chunks;
    for (const int64_t stages :
         std::set{std::min(chunks, kMostStages), std::min<int64_t>(chunks, 3), std::min<int64_t>(chunks, 2)}) {
      Tiling staged = scheduled;
      staged.tail_stages = stages;
      if (allot_stages(job, staged, gpu)) tilings.push_back(staged);
    }
  };

  // A chain has no registers of its main loop to spare for its scales and its residual.
  const int64_t others = kOtherRegisters + (has_8_bits(job.multiply) && job.ending == Job::Ending::Chain ? 24 : 0);
  for (const int64_t blocks : {1, 2, 3, 4}) {
    tiling.blocks_per_processor = blocks;
    const auto fits = [&] {
      return tiling.held_registers() + others <= tiling.registers() && !(tiling.trades_registers() && blocks > 1);
    };
    if (!fits()) tiling.run = std::min<int64_t>(tiling.run, 8);
    if (!fits()) break;
    offer(1, false, false);
    const int64_t warp_units = 4 * tiling.tile_subtiles() * 2 * tiling.tile_n / (4 * tiling.run);
    for (int64_t split = 2; split <= 8 && tiling.run >= 4 && stores_its_sums; split *= 2)
      if (split <= geometry.slabs && warp_units % split == 0 && tiles * split <= 2 * gpu.processors)
        offer(split, false, false);
    const bool shares_well = job.ending != Job::Ending::Thin && tiling.across == 1 && tiling.tile_n >= 128 &&
                             geometry.slabs * geometry.slab_taps >= 4 && tiles_m >= 8;
    if (tiles > gpu.processors * blocks && geometry.tiles_n <= gpu.processors) {
      if (tiling.across <= 2) offer(1, false, true);  // Larger clusters do not all find room at once.
      // In 8 bits each pair keeps to its channels, so there must be one for each tile of them.
      if (shares_well && (!has_8_bits(job.multiply) || 2 * geometry.tiles_n <= gpu.processors)) offer(1, true, true);
    } else if (shares_well && 2 * tiles > gpu.processors) {
      offer(1, true, false);
    }
  }
}

}  // namespace

int64_t Tiling::registers() const {
  if (trades_registers()) return warpgroups == 2 ? 232 : 160;
  // A processor has four files of 512 registers a lane, and deals its warps out among them.
  const int64_t warps_on_a_file = ceil_div(threads() / 32 * blocks_per_processor, 4);
  return std::min<int64_t>(512 / warps_on_a_file / 8 * 8, 248);
}

std::string Tiling::name() const {
  constexpr std::array kFeeds = {"matrix", "im2col", "halo"};
  return text("{} {}x{}x{}B, {} warpgroups, {}+{}{} stages, {} blocks{}{}{}", kFeeds.at(static_cast<size_t>(feed)),
              64 * tile_subtiles(), tile_n, row_bytes, warpgroups, input_stages, weight_stages,
              tail_stages > 0 ? text("+{}", tail_stages) : "", blocks_per_processor,
              split > 1 ? text(", split {}", split) : "", pair ? ", paired" : "", persistent ? ", persistent" : "");
}

Geometry::Geometry(const Job& job, const Tiling& tiling)
    : patch_y(tiling.feed == Feed::Halo ? job.layer.y.span<int64_t>(8) : 8),
      patch_x(tiling.feed == Feed::Halo ? job.layer.x.span<int64_t>(8) : 8),
      slab_taps(tiling.feed == Feed::Im2col ? 1 : job.layer.taps() * tiling.parts),
      slabs(tiling.chunks * job.layer.taps() * tiling.parts / slab_taps),
      slab_bytes(tiling.tile_subtiles() * patch_y * patch_x * tiling.row_bytes),
      input_stage_bytes(tiling.tile_subtiles() * round_up(patch_y * patch_x * tiling.row_bytes, 1024)),
      weight_stage_bytes(tiling.step_taps * tiling.tile_n * tiling.row_bytes),
      ending_bytes(ending_bytes_for(job, tiling)),
      table_bytes(table_bytes_for(job, tiling.tile_n, Tail(job, tiling.tile_n))),
      tiles_n(ceil_div(job.layer.out_channels, tiling.tile_n)),
      tail(job, tiling.tile_n) {}

int64_t Geometry::shared_bytes(const Tiling& tiling) const {
  const int64_t barriers = 2 * (tiling.input_stages + tiling.weight_stages + tiling.tail_stages) +
                           (tiling.across > 1 ? 8 * tiling.warpgroups : 1);
  return tiling.tail_stages * tail.stage_bytes + tiling.input_stages * input_stage_bytes +
         tiling.weight_stages * weight_stage_bytes + ending_bytes + round_up(8 * barriers, 16) + table_bytes;
}

int64_t units_fetched_ahead(const Job& job, const Link& link, const Tiling& tiling, int64_t run, int64_t units) {
  const bool has_table = has_8_bits(job.multiply);
  int64_t bytes = 0;
  for (const Value* input : link.match.inputs)
    if ((std::ranges::count(link.layer.node->inputs, input) == 0 || input->users.size() > 1) &&
        !(has_table && input->constant))
      bytes += run * element_bytes(*input, *job.site);
  const int64_t spare_bytes = 4 * (tiling.registers() - tiling.held_registers() - kOtherRegisters - 8);
  return bytes == 0 ? units : std::clamp<int64_t>(spare_bytes / bytes, 1, units);
}

Expr subtiles_of(const Job& job, Feed feed) {
  const Layer& layer = job.layer;
  if (job.ending == Job::Ending::Thin) {
    const Layer& last = job.links[1].layer;
    return 4 * layer.images * ceil_div(layer.y.out, kSquare + 1 - last.y.filter) *
           ceil_div(layer.x.out, kSquare + 1 - last.x.filter);
  }
  if (feed != Feed::Halo) return ceil_div(layer.rows(), 64);
  return layer.images * ceil_div(layer.y.out, 8) * ceil_div(layer.x.out, 8);
}

std::vector<Tiling> tilings_for(const Job& job, Feed feed, const Gpu& gpu) {
  std::vector<Tiling> tilings;
  const int64_t subtiles = evaluate(subtiles_of(job, feed), job.site->optimal_sizes);
  const bool passes_on = job.ending == Job::Ending::Chain || job.ending == Job::Ending::Thin;
  for (const int64_t tile_n : tile_widths(job)) {
    const int64_t span_bytes = input_span(job, tile_n) * operand_bytes(job.multiply);
    for (const int64_t row_bytes : row_widths(span_bytes, feed)) {
      for (const auto& [warpgroups, each] : {std::array{1, 1}, {1, 2}, {2, 1}, {2, 2}, {2, 4}, {3, 1}, {3, 2}}) {
        const Tiling tiling{
            .feed = feed,
            .parts = feed == Feed::Matrix ? weight_parts(job) : 1,
            .row_bytes = row_bytes,
            .warpgroups = warpgroups,
            .subtiles = each,
            .tile_n = tile_n,
            .run = run_for(tile_n, passes_on ? job.links[0].result() : *job.match.outputs[0], *job.site),
            .tail_registers = tail_registers(job, tile_n),
            .across = job.ending == Job::Ending::Normalize ? ceil_div(job.layer.out_channels, tile_n) : 1,
            .chunks = ceil_div(span_bytes, row_bytes)};
        // Three warpgroups hide the time of requantising. Each product must fit the 128 registers that they start with.
        if (warpgroups == 3 && !(has_8_bits(job.multiply) && tile_n <= 192)) continue;
        if (tiling.accumulators() <= kMostAccumulators && suits_ending(job, warpgroups, each) &&
            tiling.tile_subtiles() <= std::max<int64_t>(subtiles, 1) &&
            (feed == Feed::Halo || 64 * tiling.tile_subtiles() <= kMostBoxRows))
          add_schedules(job, tiling, subtiles, gpu, tilings);
      }
    }
  }
  return tilings;
}

}  // namespace eaves::cuda::wgmma
