// Winograd's method would spread a NaN or an infinity over its tile. So it takes them for zero, and they are put back
// into the outputs whose windows hold them. Only the signs of the weights matter for that.
#pragma once

#include <cstdint>

#include "backends/cpu/operations/winograd.h"

namespace eaves::cpu {

/// A bit for each output channel of a block: whether it is pulled to infinity, or to its negative. Both make a NaN.
struct Pulls {
  uint64_t up = 0, down = 0;
};
static_assert(kWinogradBlock == 64);

/// `pixels` are a tile's inputs, and `sums` its outputs as [y][x][kWinogradBlock]. `signs` says what a positive
/// infinity does, as [channel][tap]; it makes NaNs of the channels that a last block lacks.
void restore_infinities(const float* const* pixels, int64_t channels, const Pulls* signs, int64_t tile, float* sums);

}  // namespace eaves::cpu
