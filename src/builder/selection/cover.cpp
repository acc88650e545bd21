// Dynamic programming from the first item to the last. All that matters about the choices so far is which of the later
// items they cover.
#include "builder/selection/cover.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

namespace eaves::builder {
namespace {

constexpr size_t kBeamWidth = 64;

/// Tiles chosen so far, as a list that alternatives share.
struct Link {
  int tile;
  int previous;
};

struct Partial {
  double excess;  ///< The cost beyond the least shares of the covered items, so that partial covers compare fairly.
  int last_link;
};

using Beam = std::map<std::vector<int>, Partial>;

/// Each tile's cost, less what its items would cost in the tiles that are cheapest for them.
std::vector<double> excess_costs(int count, std::span<const Tile> tiles) {
  std::vector<double> shares(count, std::numeric_limits<double>::infinity());
  for (const Tile& tile : tiles)
    for (const int item : tile.items)
      shares[item] = std::min(shares[item], tile.cost / static_cast<double>(tile.items.size()));
  std::vector<double> excess;
  for (const Tile& tile : tiles) {
    excess.push_back(tile.cost);
    for (const int item : tile.items) excess.back() -= shares[item];
  }
  return excess;
}

/// Keeps the cheapest, and the one that covers nothing ahead, from which single tiles can always go on.
void prune(Beam& beam) {
  if (beam.size() <= kBeamWidth) return;
  std::vector<Beam::iterator> ranked;
  for (auto entry = beam.begin(); entry != beam.end(); ++entry)
    if (!entry->first.empty()) ranked.push_back(entry);
  std::ranges::stable_sort(ranked, {}, [](Beam::iterator entry) { return entry->second.excess; });
  for (size_t rank = kBeamWidth; rank < ranked.size(); ++rank) beam.erase(ranked[rank]);
}

/// Returns whether `partial` is the best yet.
bool offer(Beam& beam, std::span<const int> ahead, const Partial& partial) {
  const auto [entry, is_new] = beam.try_emplace({ahead.begin(), ahead.end()}, partial);
  if (!is_new && entry->second.excess <= partial.excess) return false;
  entry->second = partial;
  return true;
}

}  // namespace

std::optional<std::vector<int>> cheapest_cover(int count, std::span<const Tile> tiles) {
  const std::vector<double> excess = excess_costs(count, tiles);
  std::vector<std::vector<int>> starting_at(count);
  for (int tile = 0; tile < std::ssize(tiles); ++tile)
    if (std::isfinite(tiles[tile].cost)) starting_at[tiles[tile].items.front()].push_back(tile);

  std::vector<Link> links;
  Beam beam = {{{}, {0, -1}}};
  std::vector<int> joined;
  for (int item = 0; item < count; ++item) {
    Beam next;
    for (const auto& [ahead, partial] : beam) {
      if (!ahead.empty() && ahead.front() == item) {
        offer(next, std::span(ahead).subspan(1), partial);
        continue;
      }
      for (const int tile : starting_at[item]) {
        joined.clear();
        std::ranges::merge(ahead, std::span(tiles[tile].items).subspan(1), std::back_inserter(joined));
        if (std::ranges::adjacent_find(joined) != joined.end()) continue;
        if (offer(next, joined, {partial.excess + excess[tile], static_cast<int>(links.size())}))
          links.push_back({tile, partial.last_link});
      }
    }
    prune(next);
    beam = std::move(next);
  }
  if (beam.empty()) return std::nullopt;

  std::vector<int> cover;
  for (int link = beam.begin()->second.last_link; link >= 0; link = links[link].previous)
    cover.push_back(links[link].tile);
  std::ranges::reverse(cover);
  return cover;
}

}  // namespace eaves::builder
