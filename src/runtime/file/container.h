// The outer layer of an engine file: a header, an index that it does not interpret, and blobs. Every byte is checked.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/file.h"

namespace eaves::engine_file {

/// Raised only for a change that an older reader must not overlook. Every earlier version stays readable.
inline constexpr uint32_t kFormatVersion = 1;

/// Whether the bytes begin as an engine file does. A truncated one still looks like one.
bool looks_like_engine(std::span<const std::byte> bytes);

/// Refuses a file that is not what it claims to be.
[[noreturn]] void damaged(std::string_view how);

/// Where a blob lies, counting from the first.
struct Extent {
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t checksum = 0;

  auto operator<=>(const Extent&) const = default;
};

/// Gathers a file as a list of pieces, without copying any blob.
class ContainerWriter {
 public:
  /// Returns the blob's number.
  uint32_t add_blob(SharedBytes blob);
  /// Once all blobs are added: their extents, by number. Equal blobs share one.
  std::vector<Extent> lay_out();
  /// Then, given the index: the whole file. The pieces are valid while the writer lives.
  std::vector<std::span<const std::byte>> finish(SharedBytes index);

 private:
  std::vector<SharedBytes> blobs_;
  std::vector<std::span<const std::byte>> distinct_;
  SharedBytes header_;
  SharedBytes index_;
};

class ContainerReader {
 public:
  /// Checks the header and the index's checksum.
  explicit ContainerReader(SharedBytes file);

  std::span<const std::byte> index() const { return index_; }
  /// Takes the extents that the index lists, and checks that they account for the rest of the file.
  void open_blobs(std::vector<Extent> extents);
  SharedBytes blob(uint32_t number) const;

 private:
  SharedBytes file_;
  std::span<const std::byte> index_;
  std::span<const std::byte> blob_area_;
  std::vector<Extent> extents_;
};

}  // namespace eaves::engine_file
