#pragma once

#include <atomic>
#include <optional>

#include "base/file.h"
#include "base/reporter.h"
#include "builder/trials/turn.h"

namespace eaves::builder {

/// Files named by key, which any number of threads and processes may share. It is only ever a shortcut: an entry that
/// is damaged is missing, and a folder that cannot be written costs one warning.
class DiskCache {
 public:
  /// With an empty `folder` it holds nothing.
  DiskCache(std::string folder, const Reporter& reporter) : folder_(std::move(folder)), reporter_(reporter) {}

  std::optional<SharedBytes> read(std::string_view kind, std::string_view key) const;
  void write(std::string_view kind, std::string_view key, std::span<const std::byte> content);

  Turn take_turn() const { return {folder_, reporter_}; }

 private:
  std::string folder_;
  const Reporter& reporter_;
  std::atomic<bool> is_read_only_ = false;
};

}  // namespace eaves::builder
