#pragma once

#include <mutex>

#include "eaves/callbacks.h"

namespace eaves {

/// Passes messages and progress to the user's callbacks, one call at a time.
class Reporter {
 public:
  explicit Reporter(LogCallback log = nullptr, ProgressCallback progress = nullptr);

  void debug(std::string_view message) const { log(LogLevel::Debug, message); }
  void notice(std::string_view message) const { log(LogLevel::Notice, message); }
  void warn(std::string_view message) const { log(LogLevel::Warning, message); }

  /// Throws if the user cancels.
  void progress(std::string_view phase, int64_t done, int64_t total) const;

 private:
  void log(LogLevel level, std::string_view message) const;

  LogCallback log_;
  ProgressCallback progress_;
  mutable std::mutex mutex_;
};

}  // namespace eaves
