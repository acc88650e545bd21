// As much of the zip format as NumPy uses: stored and deflated members, and zip64.
#pragma once

#include <vector>

#include "base/file.h"
#include "cli/files/bytes.h"

namespace eaves::cli {

struct ZipMember {
  std::string name;
  SharedBytes content;  ///< Within the archive, unless it was compressed.
};

bool is_zip(Bytes bytes);

/// Verifies each member's checksum. `path` is for messages.
std::vector<ZipMember> read_zip(const SharedBytes& archive, const std::string& path);

struct ZipDraft {
  std::string name;
  std::vector<Bytes> pieces;
};

/// Stores the members without compression, and replaces the file in one step.
void write_zip(const std::string& path, const std::vector<ZipDraft>& members);

}  // namespace eaves::cli
