#pragma once

#include <optional>
#include <span>
#include <vector>

namespace eaves::builder {

struct Tile {
  std::vector<int> items;  ///< Ascending.
  double cost = 0;         ///< Infinite to rule it out.
};

/// The cheapest tiles that hold each of the items 0 to count - 1 exactly once; nothing if it finds none. The search is
/// exact unless many tiles straddle one place, and always succeeds if each item has a tile to itself.
std::optional<std::vector<int>> cheapest_cover(int count, std::span<const Tile> tiles);

}  // namespace eaves::builder
