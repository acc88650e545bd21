#include "cli/files/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/memory.h"

namespace eaves::cli {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";

constexpr uint64_t kSeeZip64 = 0xffffffff;  // In a 32-bit field: the value is in the zip64 extra field.
constexpr uint64_t kZip64Tag = 1;
constexpr uint64_t kZip64Version = 45;
constexpr uint64_t kStored = 0, kDeflated = 8;
constexpr uint64_t kEncryptedFlag = 1, kUtf8Flag = 0x800;

uint64_t checksum(Bytes bytes, uint64_t so_far = 0) {
  return bytes.empty() ? so_far : crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// Of a mapped file, only a piece is in memory at a time.
uint64_t checksum_in_pieces(const SharedBytes& content) {
  constexpr size_t kPiece = 16 << 20;
  uint64_t sum = 0;
  for (Bytes rest = content.bytes; !rest.empty();) {
    const Bytes piece = rest.first(std::min(kPiece, rest.size()));
    sum = checksum(piece, sum);
    rest = rest.subspan(piece.size());
    if (!rest.empty()) release_pages({piece, content.owner});
  }
  return sum;
}

/// Whether the stream inflates to exactly the room there is.
bool inflate_into(Bytes packed, std::span<std::byte> room) {
  constexpr size_t kMostAtOnce = 1 << 30;  // zlib counts in 32 bits.
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  Bytef unused = 0;
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = room.empty() ? &unused : reinterpret_cast<Bytef*>(room.data());
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = std::min(packed.size() - stream.total_in, kMostAtOnce);
    stream.avail_out = std::min(room.size() - stream.total_out, kMostAtOnce);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool whole = status == Z_STREAM_END && stream.total_out == room.size();
  inflateEnd(&stream);
  return whole;
}

class ZipReader {
 public:
  ZipReader(const SharedBytes& archive, const std::string& path) : archive_(archive), path_(path) {}

  std::vector<ZipMember> members() const {
    std::vector<ZipMember> members;
    auto [at, count] = find_directory();
    for (uint64_t unclaimed = at; count > 0; --count) {
      const Entry entry = read_entry(at);
      // Members that shared their bytes could unpack to any size.
      check(entry.packed_size <= unclaimed, "its members are longer than itself");
      unclaimed -= entry.packed_size;
      members.push_back({entry.name, unpack(entry)});
      at = entry.next;
    }
    return members;
  }

 private:
  struct Entry {
    std::string name;
    uint64_t flags, method, checksum, packed_size, size, header, next;
  };

  void check(bool sound, std::string_view fault) const {
    require(sound, "'{}' is truncated or damaged ({}); save or copy it again", path_, fault);
  }

  Bytes slice(uint64_t offset, uint64_t count) const {
    check(contains(archive_.bytes, offset, count), "it ends too early");
    return archive_.bytes.subspan(offset, count);
  }

  uint64_t number(uint64_t offset, int width) const { return little_endian(slice(offset, width)); }
  bool has(uint64_t offset, std::string_view signature) const { return as_text(slice(offset, 4)) == signature; }

  /// The offset of the central directory, and the number of its entries.
  std::pair<uint64_t, uint64_t> find_directory() const {
    constexpr size_t kEndSize = 22, kLocatorSize = 20;
    check(archive_.bytes.size() >= kEndSize, "it ends too early");
    const size_t end = as_text(archive_.bytes).rfind(kEnd, archive_.bytes.size() - kEndSize);
    check(end != std::string_view::npos, "its directory is missing");
    if (end < kLocatorSize || !has(end - kLocatorSize, kEnd64Locator))
      return {number(end + 16, 4), number(end + 10, 2)};
    const uint64_t end64 = number(end - kLocatorSize + 8, 8);
    check(has(end64, kEnd64), "its directory is missing");
    return {number(end64 + 48, 8), number(end64 + 32, 8)};
  }

  Entry read_entry(uint64_t at) const {
    check(has(at, kDirectoryEntry), "its directory is broken");
    const uint64_t extras = at + 46 + number(at + 28, 2);
    const uint64_t extras_end = extras + number(at + 30, 2);
    Entry entry = {.name = std::string(as_text(slice(at + 46, number(at + 28, 2)))),
                   .flags = number(at + 8, 2),
                   .method = number(at + 10, 2),
                   .checksum = number(at + 16, 4),
                   .packed_size = number(at + 20, 4),
                   .size = number(at + 24, 4),
                   .header = number(at + 42, 4),
                   .next = extras_end + number(at + 32, 2)};
    for (uint64_t extra = extras; extra + 4 <= extras_end; extra += 4 + number(extra + 2, 2)) {
      if (number(extra, 2) != kZip64Tag) continue;
      uint64_t wide = extra + 4;
      for (uint64_t* field : {&entry.size, &entry.packed_size, &entry.header})
        if (*field == kSeeZip64) *field = number(std::exchange(wide, wide + 8), 8);
    }
    return entry;
  }

  SharedBytes unpack(const Entry& entry) const {
    constexpr uint64_t kBestRatio = 1032;  // Of deflate. A size beyond it is not worth allocating.
    require((entry.flags & kEncryptedFlag) == 0 && (entry.method == kStored || entry.method == kDeflated),
            "'{}' is encrypted or compressed in an unusual way; save it with numpy.savez or numpy.savez_compressed",
            path_);
    check(has(entry.header, kLocalHeader), "its directory is broken");
    const uint64_t start = entry.header + 30 + number(entry.header + 26, 2) + number(entry.header + 28, 2);
    SharedBytes content = {slice(start, entry.packed_size), archive_.owner};
    if (entry.method == kDeflated) {
      check(entry.size / kBestRatio <= entry.packed_size, text("'{}' has an impossible size", entry.name));
      const std::shared_ptr<std::byte> memory = allocate_zeroed(static_cast<int64_t>(entry.size), sizeof(uint64_t));
      const std::span room(memory.get(), entry.size);
      check(inflate_into(content.bytes, room), text("'{}' does not unpack", entry.name));
      content = {room, memory};
    }
    check(checksums_agree(checksum_in_pieces(content), entry.checksum), text("'{}' fails its checksum", entry.name));
    return content;
  }

  const SharedBytes& archive_;
  const std::string& path_;
};

struct Field {
  uint64_t value;
  int width;
};

std::string pack(std::initializer_list<Field> fields) {
  std::string packed;
  for (const Field& field : fields) append_little_endian(packed, field.value, field.width);
  return packed;
}

/// The records after the directory. Every archive is written as zip64, so that large ones are no special case.
std::string closing_records(uint64_t count, uint64_t directory, uint64_t size) {
  std::string records(kEnd64);
  records += pack(
      {{44, 8}, {kZip64Version, 2}, {kZip64Version, 2}, {0, 8}, {count, 8}, {count, 8}, {size, 8}, {directory, 8}});
  records += kEnd64Locator;
  records += pack({{0, 4}, {directory + size, 8}, {1, 4}});
  records += kEnd;
  const uint64_t short_count = std::min<uint64_t>(count, 0xffff);
  return records + pack({{0, 4},
                         {short_count, 2},
                         {short_count, 2},
                         {std::min(size, kSeeZip64), 4},
                         {std::min(directory, kSeeZip64), 4},
                         {0, 2}});
}

}  // namespace

bool is_zip(Bytes bytes) { return as_text(bytes).starts_with(kLocalHeader) || as_text(bytes).starts_with(kEnd); }

std::vector<ZipMember> read_zip(const SharedBytes& archive, const std::string& path) {
  return ZipReader(archive, path).members();
}

void write_zip(const std::string& path, const std::vector<ZipDraft>& members) {
  constexpr uint64_t kFirstDate = 0x21;  // 1980-01-01, so that equal outputs make equal files.
  std::deque<std::string> headers;
  std::vector<Bytes> pieces;
  std::string directory;
  uint64_t offset = 0;
  for (const ZipDraft& member : members) {
    require(member.name.size() <= 0xffff, "cannot write '{}': a name of {} bytes is too long for it", path,
            member.name.size());
    uint64_t size = 0;
    uint64_t sum = 0;
    for (const Bytes piece : member.pieces) {
      size += piece.size();
      sum = checksum(piece, sum);
    }
    const std::string shared = pack({{kZip64Version, 2},
                                     {kUtf8Flag, 2},
                                     {kStored, 2},
                                     {0, 2},
                                     {kFirstDate, 2},
                                     {sum, 4},
                                     {kSeeZip64, 4},
                                     {kSeeZip64, 4},
                                     {member.name.size(), 2}});
    const std::string sizes = pack({{size, 8}, {size, 8}});
    const std::string& header = headers.emplace_back(text("{}{}{}{}{}{}", kLocalHeader, shared, pack({{20, 2}}),
                                                          member.name, pack({{kZip64Tag, 2}, {16, 2}}), sizes));
    directory += text("{}{}{}{}{}{}{}{}", kDirectoryEntry, pack({{kZip64Version, 2}}), shared,
                      pack({{28, 2}, {0, 6}, {0, 4}, {kSeeZip64, 4}}), member.name, pack({{kZip64Tag, 2}, {24, 2}}),
                      sizes, pack({{offset, 8}}));
    pieces.push_back(std::as_bytes(std::span(header)));
    pieces.insert(pieces.end(), member.pieces.begin(), member.pieces.end());
    offset += header.size() + size;
  }
  directory += closing_records(members.size(), offset, directory.size());
  pieces.push_back(std::as_bytes(std::span(directory)));
  write_file_atomically(path, pieces);
}

}  // namespace eaves::cli
