#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace eaves {

/// Read-only bytes, and what keeps them alive.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

SharedBytes share(std::vector<std::byte> bytes);

/// Maps a whole file. One that is missing, unreadable or a folder is bad input, named in the message.
SharedBytes map_file(const std::string& path);

/// Lets go of the memory behind a part of a mapped file, which is read again if it is needed. Others stay as they are.
void release_pages(const SharedBytes& part);

/// Writes the pieces to a temporary file beside `path` and renames it, so that a failure leaves the old file whole.
/// It follows symbolic links, and writes straight into a device or a pipe.
void write_file_atomically(const std::string& path, std::span<const std::span<const std::byte>> pieces);

}  // namespace eaves
