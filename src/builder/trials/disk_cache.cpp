#include "builder/trials/disk_cache.h"

#include <array>
#include <cstring>
#include <filesystem>

#include "base/fail.h"
#include "base/hash.h"

namespace eaves::builder {
namespace {

/// Follows the content. It covers the key too, so that a file under another's name is damaged.
uint64_t checksum(std::string_view key, std::span<const std::byte> content) {
  return hash_combine(hash_bytes(std::as_bytes(std::span(key))), hash_bytes(content));
}

}  // namespace

std::optional<SharedBytes> DiskCache::read(std::string_view kind, std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string path = text("{}/{}/{}", folder_, kind, key);
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  SharedBytes file;
  try {
    file = map_file(path);
  } catch (const Error&) {
    return std::nullopt;
  }

  uint64_t stored = 0;
  if (file.bytes.size() < sizeof stored) return std::nullopt;
  std::memcpy(&stored, file.bytes.last(sizeof stored).data(), sizeof stored);
  file.bytes = file.bytes.first(file.bytes.size() - sizeof stored);
  return stored == checksum(key, file.bytes) ? std::optional(file) : std::nullopt;
}

void DiskCache::write(std::string_view kind, std::string_view key, std::span<const std::byte> content) {
  if (folder_.empty() || is_read_only_) return;
  const uint64_t sum = checksum(key, content);
  const std::array<std::span<const std::byte>, 2> pieces = {content, std::as_bytes(std::span(&sum, 1))};
  try {
    std::filesystem::create_directories(text("{}/{}", folder_, kind));
    write_file_atomically(text("{}/{}/{}", folder_, kind, key), pieces);
  } catch (const std::runtime_error& error) {
    if (!is_read_only_.exchange(true))
      reporter_.warn(
          text("the cache in '{}' cannot be written, so the next build will be no faster ({}); choose "
               "another folder with --cache",
               folder_, error.what()));
  }
}

}  // namespace eaves::builder
