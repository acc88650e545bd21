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

/// Of a mapped file, only so much is in memory at a time.
constexpr uint64_t kPiece = 4 << 20;

void check_archive(bool sound, const std::string& path, std::string_view fault) {
  require(sound, "'{}' is truncated or damaged ({}); save or copy it again", path, fault);
}

void check_member(bool sound, const ZipMember& member, std::string_view fault) {
  if (!sound) check_archive(false, member.archive, text("'{}' {}", member.name, fault));
}

void check_sum(uint64_t found, const ZipMember& member) {
  check_member(checksums_agree(found, member.checksum.value_or(found)), member, "fails its checksum");
}

uint64_t checksum_in_pieces(const SharedBytes& content) {
  uint64_t sum = 0;
  for (Bytes rest = content.bytes; !rest.empty();) {
    const Bytes piece = rest.first(std::min(kPiece, rest.size()));
    sum = checksum(piece, sum);
    rest = rest.subspan(piece.size());
    if (!rest.empty()) release_pages({piece, content.owner});
  }
  return sum;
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
      members.push_back(member_of(entry));
      at = entry.next;
    }
    return members;
  }

 private:
  struct Entry {
    std::string name;
    uint64_t flags, method, checksum, packed_size, size, header, next;
  };

  void check(bool sound, std::string_view fault) const { check_archive(sound, path_, fault); }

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

  ZipMember member_of(const Entry& entry) const {
    constexpr uint64_t kBestRatio = 1032;  // Of deflate. A size beyond it is not worth allocating.
    require((entry.flags & kEncryptedFlag) == 0 && (entry.method == kStored || entry.method == kDeflated),
            "'{}' is encrypted or compressed in an unusual way; save it with numpy.savez or numpy.savez_compressed",
            path_);
    check(has(entry.header, kLocalHeader), "its directory is broken");
    const uint64_t start = entry.header + 30 + number(entry.header + 26, 2) + number(entry.header + 28, 2);
    const bool is_deflated = entry.method == kDeflated;
    ZipMember member{.archive = path_,
                     .name = entry.name,
                     .packed = {slice(start, entry.packed_size), archive_.owner},
                     .is_deflated = is_deflated,
                     .size = is_deflated ? entry.size : entry.packed_size,
                     .checksum = entry.checksum};
    check_member(member.size / kBestRatio <= entry.packed_size, member, "has an impossible size");
    return member;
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

/// Unpacks a deflated member from its start to its end.
class Inflater {
 public:
  explicit Inflater(const ZipMember& member) : member_(member) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
    stream_.next_in = reinterpret_cast<const Bytef*>(member.packed.bytes.data());
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  uint64_t position() const { return stream_.total_out; }
  void read(std::span<std::byte> to) { check_member(fill(to), member_, "does not unpack"); }

  /// Passes over all up to `end`, and returns the checksum of that.
  uint64_t skip_to(uint64_t end) {
    std::vector<std::byte> room(std::min(kPiece, end - position()));
    uint64_t sum = 0;
    while (position() < end) {
      const std::span piece = std::span(room).first(std::min(room.size(), end - position()));
      read(piece);
      sum = checksum(piece, sum);
    }
    return sum;
  }

  void expect_end() {
    std::byte beyond{};
    check_member(!fill({&beyond, 1}) && status_ == Z_STREAM_END, member_, "does not unpack");
  }

 private:
  bool fill(std::span<std::byte> room) {
    const Bytes packed = member_.packed.bytes;
    const uint64_t end = position() + room.size();
    stream_.next_out = reinterpret_cast<Bytef*>(room.data());
    while (position() < end && status_ == Z_OK) {
      stream_.avail_in = std::min(packed.size() - stream_.total_in, kPiece);
      stream_.avail_out = std::min(end - position(), kPiece);
      status_ = inflate(&stream_, Z_NO_FLUSH);
      if (stream_.total_in - released_ < kPiece) continue;
      release_pages({packed.subspan(released_, stream_.total_in - released_), member_.packed.owner});
      released_ = stream_.total_in;
    }
    return position() == end;
  }

  const ZipMember& member_;
  z_stream stream_{};
  int status_ = Z_OK;
  uint64_t released_ = 0;
};

bool is_zip(Bytes bytes) { return as_text(bytes).starts_with(kLocalHeader) || as_text(bytes).starts_with(kEnd); }

std::vector<ZipMember> list_zip(const SharedBytes& archive, const std::string& path) {
  return ZipReader(archive, path).members();
}

SharedBytes unpack(const ZipMember& member) {
  SharedBytes content = member.packed;
  if (member.is_deflated) {
    const std::shared_ptr<std::byte> memory = allocate_zeroed(static_cast<int64_t>(member.size), sizeof(uint64_t));
    const std::span room(memory.get(), member.size);
    Inflater inflater(member);
    inflater.read(room);
    inflater.expect_end();
    content = {room, memory};
  }
  check_sum(checksum_in_pieces(content), member);
  return content;
}

MemberReader::MemberReader(ZipMember member) : member_(std::move(member)) {
  if (member_.is_deflated) {
    Inflater whole(member_);
    const uint64_t sum = whole.skip_to(member_.size);
    whole.expect_end();
    check_sum(sum, member_);
  } else if (member_.checksum) {
    check_sum(checksum_in_pieces(member_.packed), member_);
  }
}

MemberReader::~MemberReader() = default;

void MemberReader::read(uint64_t offset, std::span<std::byte> to) {
  if (!member_.is_deflated) {
    std::ranges::copy(member_.packed.bytes.subspan(offset, to.size()), to.begin());
    return release_pages({member_.packed.bytes.first(offset + to.size()), member_.packed.owner});
  }
  if (inflater_ == nullptr || inflater_->position() > offset) inflater_ = std::make_unique<Inflater>(member_);
  inflater_->skip_to(offset);
  inflater_->read(to);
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
