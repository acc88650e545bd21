#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace eaves {

enum class LogLevel { Debug, Notice, Warning };

/// May be called from any thread, but from one at a time.
using LogCallback = std::function<void(LogLevel level, std::string_view message)>;

struct Progress {
  std::string_view phase;  ///< Such as "compiling".
  int64_t done, total;
};

/// Returns false to cancel the build. May be called from any thread, but from one at a time.
using ProgressCallback = std::function<bool(const Progress&)>;

}  // namespace eaves
