#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace eaves {

/// The most that a device can do. Rates are for one second, and a multiply-add is two operations.
struct Limits {
  struct Memory {
    std::string name;  ///< Such as "L2 cache".
    double bytes = 0;  ///< 0 for the last, which holds everything.
    double bytes_per_s = 0;
  };

  bool is_measured = false;  ///< If not, they are published figures.
  int64_t processors = 0;    ///< A GPU's multiprocessors, or the threads that the engine may use.
  double fp32_flops_per_s = 0;
  double tf32_flops_per_s = 0;  ///< These five are 0 without tensor cores for the type.
  double fp16_flops_per_s = 0;
  double bf16_flops_per_s = 0;
  double int8_flops_per_s = 0;
  double fp8_flops_per_s = 0;
  std::vector<Memory> memories;     ///< The fastest first.
  double launch_us = 0;             ///< A step that does nothing, after another.
  double transfer_bytes_per_s = 0;  ///< To and from the host; 0 where the two share their memory.
};

}  // namespace eaves
