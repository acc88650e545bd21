#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "backends/cuda/multiplies.h"

namespace eaves::cuda {

/// What tactics know of a GPU, present or described.
struct Gpu {
  std::string name;
  int architecture = 0;  ///< Whose instructions kernels may use: 90 for sm_90.
  int processors = 0;
  int shared_bytes = 0;  ///< The most that one block can have.
  double clock_mhz = 0;
  double memory_bytes_per_us = 0;
  int64_t cache_bytes = 0;
  int ordinal = 0;
  std::optional<int> driver_major;         ///< The CUDA release of a present one's driver.
  std::optional<int> hidden_architecture;  ///< Its own, while it poses as an older GPU.

  /// By a name such as "t4", or the best-known GPU of an architecture such as "sm_90".
  static Gpu described(std::string_view target);
  /// This one, limited to another's instructions and shared memory.
  Gpu posing_as(const Gpu& older) const;

  bool is_posing() const { return hidden_architecture.has_value(); }
  int native_architecture() const { return hidden_architecture.value_or(architecture); }
  DeviceInfo info() const;

  bool has_mma(Multiply multiply) const;
  bool has_async_copies() const { return architecture >= 80; }
  bool has_wgmma() const { return architecture == 90 && !is_posing(); }
  bool has_clusters() const { return architecture >= 90; }
  bool has_dependent_launch() const { return architecture >= 90; }

  /// The shared memory that lets this many blocks run on one processor.
  int64_t shared_bytes_for_each_of(int64_t blocks) const;
  /// How many blocks with this much shared memory can.
  int64_t blocks_with(int64_t bytes) const;

  /// What any step costs, from the end of the one before to its first load's return and its last store's arrival.
  double step_us() const { return has_dependent_launch() ? 1.3 : 2.5; }
  /// Streaming this many bytes, through the cache if they fit.
  double transfer_us(double bytes) const;
  /// Issuing this many scalar instructions, spread evenly over this many threads.
  double issue_us(double instructions, double threads) const;
};

}  // namespace eaves::cuda
