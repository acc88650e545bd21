#pragma once

#include <memory>
#include <span>
#include <string>

namespace eaves {

/// Read-only bytes, and what keeps them alive.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

/// Maps a whole file. One that is missing, unreadable or a folder is bad input, named in the message.
SharedBytes map_file(const std::string& path);

/// Writes the pieces to a temporary file beside `path` and renames it, so that a failure leaves the old file whole.
void write_file_atomically(const std::string& path, std::span<const std::span<const std::byte>> pieces);

}  // namespace eaves
