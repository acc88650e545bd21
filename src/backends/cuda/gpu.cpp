#include "backends/cuda/gpu.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"

namespace eaves::cuda {

Gpu Gpu::described(std::string_view target) {
  static const std::vector<Gpu> known = {
      {"T4", 75, 40, 64 << 10, 1590, 0.32e6, 4 << 20},
      {"A100", 80, 108, 163 << 10, 1410, 2.0e6, 40 << 20},
      {"RTX 3090", 86, 82, 99 << 10, 1695, 0.94e6, 6 << 20},
      {"Jetson AGX Orin", 87, 16, 163 << 10, 1300, 0.2e6, 4 << 20},
      {"RTX 4090", 89, 128, 99 << 10, 2520, 1.0e6, 72 << 20},
      {"H100", 90, 132, 227 << 10, 1980, 3.35e6, 50 << 20},
      {"B200", 100, 148, 227 << 10, 1965, 7.7e6, 126 << 20},
      {"RTX 5090", 120, 170, 99 << 10, 2410, 1.8e6, 96 << 20},
  };
  const auto target_of = [](const Gpu& gpu) { return text("sm_{}", gpu.architecture); };
  const auto found = std::ranges::find(known, target == "sm_90a" ? "sm_90" : target, target_of);
  if (found == known.end())
    fail(ErrorKind::Usage, "unknown target '{}'; choose one of {}", target, join(known, ", ", target_of));
  return *found;
}

double Gpu::transfer_us(double bytes) const {
  const bool cached = bytes < 0.5 * static_cast<double>(cache_bytes);
  return bytes / (memory_bytes_per_us * (cached ? 1.5 : 0.85));
}

double Gpu::issue_us(double instructions, double threads) const {
  // A thread's instructions follow each other a few cycles apart, so it takes about 512 to fill 128 lanes.
  const double lanes = std::clamp(threads / 4, 0.25, 128.0 * processors);
  return instructions / lanes / clock_mhz;
}

}  // namespace eaves::cuda
