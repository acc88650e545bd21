#pragma once

#include <atomic>

#include "backends/cpu/expression/program.h"

namespace eaves::cpu {

/// What one run of a step works on.
struct Call {
  const Kernels& kernels;
  std::span<const std::byte* const> inputs;
  std::byte* output;
  const Bindings& sizes;
  std::atomic<bool>& fault;  ///< Set for an index out of range.

  /// An input, or null for the slot -1.
  const float* floats(int64_t slot) const { return slot >= 0 ? reinterpret_cast<const float*>(inputs[slot]) : nullptr; }
};

/// The elements of a block: its registers should stay in the first cache.
inline constexpr int64_t kBlockElements = 768;

/// Computes and stores a part of the result, on the calling thread. `argument` holds that part's Argument.
void run(const Program& program, const Call& call, const Rectangle& part, const float* argument = nullptr,
         int64_t argument_pitch = 0);

/// The same for whole rows of float32, whose results replace their Argument.
void run_in_place(const Program& program, const Call& call, const Rectangle& part, float* rows, int64_t pitch);

}  // namespace eaves::cpu
