#pragma once

#include <cstdint>

namespace eaves::cpu {

/// While it lives, this thread takes denormal floats for zero. Many processors need a hundred cycles for each.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t previous_;
};

}  // namespace eaves::cpu
