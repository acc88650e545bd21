#pragma once

#include <cstdint>

namespace eaves::cpu {

/// Transformed weights are stored as [block][position][panel][channel][column], a block being this many output
/// channels. That is the order in which they are read. Integers come two channels at a time.
inline constexpr int64_t kWinogradBlock = 64;

/// The outputs along a side of a tile.
inline constexpr int64_t kLargestTile = 4;

}  // namespace eaves::cpu
