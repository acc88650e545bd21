#pragma once

#include <cstdint>

namespace eaves::cpu {

/// Transformed weights are stored as [block][position][panel][channel][column], a block being this many output
/// channels. That is the order in which they are read.
inline constexpr int64_t kWinogradBlock = 64;

}  // namespace eaves::cpu
