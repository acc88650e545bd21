#include "builder/assembly/arena.h"

#include <algorithm>
#include <numeric>

#include "base/math.h"
#include "base/text.h"
#include "plan/lifetimes.h"

namespace eaves::builder {
namespace {

constexpr int64_t kAlignment = 256;
/// Bounds the search, in conflicts looked at for each starting order.
constexpr int64_t kPatience = 1'000'000;
constexpr int64_t kMostAttempts = 100;

struct Block {
  int64_t bytes = 0;
  std::vector<int> conflicts;
  int64_t crowd = 0;  ///< The bytes of its conflicts.
};

struct Packing {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
  int highest = 0;  ///< The block that ends there.
};

std::vector<Block> blocks_of(const Plan& plan, const Lifetimes& lifetimes) {
  std::vector<Block> blocks;
  for (const int buffer : lifetimes.buffers()) blocks.push_back({round_up(plan.buffers[buffer].bytes, kAlignment)});
  for (int a = 0; a < std::ssize(blocks); ++a) {
    for (const int b : lifetimes.still_alive_at(a)) {
      blocks[a].conflicts.push_back(b);
      blocks[b].conflicts.push_back(a);
    }
  }
  for (Block& block : blocks) {
    for (const int other : block.conflicts) block.crowd += blocks[other].bytes;
  }
  return blocks;
}

/// Puts each block in turn into the lowest gap between its conflicts.
Packing first_fit(std::span<const Block> blocks, std::span<const int> order) {
  Packing packing{.offsets = std::vector<int64_t>(blocks.size(), -1)};
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const int block : order) {
    taken.clear();
    for (const int other : blocks[block].conflicts)
      if (const int64_t start = packing.offsets[other]; start >= 0)
        taken.emplace_back(start, start + blocks[other].bytes);
    std::ranges::sort(taken);

    int64_t offset = 0;
    for (const auto& [start, end] : taken) {
      if (offset + blocks[block].bytes <= start) break;
      offset = std::max(offset, end);
    }
    packing.offsets[block] = offset;
    if (offset + blocks[block].bytes > packing.bytes) {
      packing.bytes = offset + blocks[block].bytes;
      packing.highest = block;
    }
  }
  return packing;
}

/// The largest first, the most crowded first, and the earliest first.
std::vector<std::vector<int>> starting_orders(std::span<const Block> blocks) {
  std::vector<int> by_birth(blocks.size());
  std::iota(by_birth.begin(), by_birth.end(), 0);
  std::vector<std::vector<int>> orders(3, by_birth);
  std::ranges::stable_sort(orders[0], std::greater(), [&](int block) { return blocks[block].bytes; });
  std::ranges::stable_sort(orders[1], std::greater(),
                           [&](int block) { return blocks[block].bytes + blocks[block].crowd; });
  return orders;
}

/// After each attempt, the block that stuck out gets the first pick.
Packing pack(std::span<const Block> blocks, int64_t least_possible) {
  int64_t work = 1;
  for (const Block& block : blocks) work += 1 + std::ssize(block.conflicts);
  const int64_t attempts = std::clamp<int64_t>(kPatience / work, 1, kMostAttempts);

  Packing best{.bytes = std::numeric_limits<int64_t>::max()};
  for (std::vector<int>& order : starting_orders(blocks)) {
    for (int64_t attempt = 0; attempt < attempts; ++attempt) {
      const Packing packing = first_fit(blocks, order);
      if (packing.bytes < best.bytes) best = packing;
      if (best.bytes <= least_possible) return best;
      const auto highest = std::ranges::find(order, packing.highest);
      std::rotate(order.begin(), highest, highest + 1);
    }
  }
  return best;
}

}  // namespace

void plan_arenas(Plan& plan, const Reporter& reporter) {
  for (int device = 0; device < std::ssize(plan.devices); ++device) {
    const Lifetimes lifetimes(plan, device);
    const int64_t peak = peak_live_bytes(plan, device);
    const Packing packing = pack(blocks_of(plan, lifetimes), peak);
    for (size_t block = 0; block < packing.offsets.size(); ++block)
      plan.buffers[lifetimes.buffers()[block]].offset = packing.offsets[block];
    plan.arena_bytes.push_back(packing.bytes);
    if (packing.bytes > 0)
      reporter.debug(text("activations on {} take {}; at most {} can be alive at once", plan.devices[device].backend,
                          describe_bytes(packing.bytes), describe_bytes(peak)));
  }
}

}  // namespace eaves::builder
