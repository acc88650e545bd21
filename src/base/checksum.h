#pragma once

#include <cstdint>

namespace eaves {

/// A fuzzer cannot forge checksums, and would never reach what lies behind them. So its build, and no other, takes any.
constexpr bool checksums_agree([[maybe_unused]] uint64_t found, [[maybe_unused]] uint64_t stored) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return true;
#else
  return found == stored;
#endif
}

}  // namespace eaves
