#pragma once

#include "backends/cuda/tactics/wgmma/tiling.h"

namespace eaves::cuda::wgmma {

/// Declares what the kernel does with a tile's sums, and names the file that does it.
void declare_ending(KernelWriter& writer, const Job& job, const Tiling& tiling);

/// The instruction lists each accumulator, so it differs with the width. Its left operand is a descriptor or, with
/// `from_registers`, points to four words, of `element`s.
std::string wgmma_function(std::string_view name, int64_t columns, DType element, bool from_registers);

}  // namespace eaves::cuda::wgmma
