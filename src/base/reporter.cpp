#include "base/reporter.h"

#include <cstdio>

#include "base/fail.h"

namespace eaves {

Reporter::Reporter(LogCallback log, ProgressCallback progress) : log_(std::move(log)), progress_(std::move(progress)) {}

void Reporter::progress(std::string_view phase, int64_t done, int64_t total) const {
  if (!progress_) return;
  const std::scoped_lock lock(mutex_);
  if (!progress_({phase, done, total})) fail(ErrorKind::Cancelled, "the build was cancelled while {}", phase);
}

void Reporter::log(LogLevel level, std::string_view message) const {
  const std::scoped_lock lock(mutex_);
  if (log_) {
    log_(level, message);
  } else if (level != LogLevel::Debug) {
    std::fputs(text("eaves: {}: {}\n", level == LogLevel::Warning ? "warning" : "notice", message).c_str(), stderr);
  }
}

}  // namespace eaves
