// As much of the zip format as NumPy uses: stored and deflated members, and zip64.
#pragma once

#include <optional>
#include <vector>

#include "base/file.h"
#include "cli/files/bytes.h"

namespace eaves::cli {

/// A member as it lies in its archive. A file by itself is one that is stored, and has no checksum.
struct ZipMember {
  std::string archive;  ///< Its path, for messages.
  std::string name;
  SharedBytes packed;
  bool is_deflated = false;
  uint64_t size = 0;  ///< Once it is unpacked.
  std::optional<uint64_t> checksum;
};

bool is_zip(Bytes bytes);

std::vector<ZipMember> list_zip(const SharedBytes& archive, const std::string& path);

/// The whole content, verified. It lies within the archive, unless it was compressed.
SharedBytes unpack(const ZipMember& member);

class Inflater;

/// Reads a member in pieces, and keeps none of it in memory.
class MemberReader {
 public:
  /// Verifies all of it first.
  explicit MemberReader(ZipMember member);
  MemberReader(const MemberReader&) = delete;
  MemberReader& operator=(const MemberReader&) = delete;
  ~MemberReader();

  /// The piece must lie within the member. One that comes before the last takes long if that is compressed.
  void read(uint64_t offset, std::span<std::byte> to);

 private:
  ZipMember member_;
  std::unique_ptr<Inflater> inflater_;
};

struct ZipDraft {
  std::string name;
  std::vector<Bytes> pieces;
};

/// Stores the members without compression, and replaces the file in one step.
void write_zip(const std::string& path, const std::vector<ZipDraft>& members);

}  // namespace eaves::cli
