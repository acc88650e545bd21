#include "runtime/file/container.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <utility>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/hash.h"
#include "base/parallel.h"

namespace eaves::engine_file {
namespace {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian, and are read in place");

using Bytes = std::span<const std::byte>;

/// As in PNG, the first and last bytes reveal a transfer that treated the file as text.
constexpr std::array<char, 8> kMagic = {'\x89', 'E', 'A', 'V', 'E', 'S', '\r', '\n'};
constexpr size_t kAlignment = 64;
constexpr size_t kChecksumPiece = size_t{1} << 20;
constexpr std::array<std::byte, kAlignment> kZeros{};

/// The magic, the version and the last checksum keep their places in all versions.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kFormatVersion;
  uint64_t file_size = 0;
  uint64_t index_size = 0;
  uint64_t index_checksum = 0;
  std::array<uint64_t, 2> reserved{};
  uint64_t checksum = 0;

  Bytes bytes() const { return std::as_bytes(std::span(this, 1)); }
  uint64_t expected_checksum() const { return hash_bytes(bytes().first(offsetof(Header, checksum))); }
};
static_assert(sizeof(Header) == kAlignment);

size_t padding_after(size_t size) { return -size % kAlignment; }
size_t padded(size_t size) { return size + padding_after(size); }

/// A blob's checksum is the hash of the hashes of its pieces, so that even a single one keeps all processors busy.
/// Blobs in a `mapping` do not stay in memory for having been checked: most are never read again.
std::vector<uint64_t> checksums(std::span<const Bytes> blobs, const std::shared_ptr<const void>& mapping = nullptr) {
  std::vector<Bytes> pieces;
  std::vector<size_t> starts = {0};
  for (const Bytes blob : blobs) {
    for (size_t at = 0; at < blob.size(); at += kChecksumPiece)
      pieces.push_back(blob.subspan(at, std::min(kChecksumPiece, blob.size() - at)));
    starts.push_back(pieces.size());
  }
  std::vector<uint64_t> hashes(pieces.size());
  parallel_for(std::ssize(pieces), [&](int64_t i) {
    hashes[i] = hash_bytes(pieces[i]);
    release_pages({pieces[i], mapping});
  });

  std::vector<uint64_t> sums;
  for (size_t i = 0; i < blobs.size(); ++i)
    sums.push_back(hash_bytes(std::as_bytes(std::span(hashes).subspan(starts[i], starts[i + 1] - starts[i]))));
  return sums;
}

bool have_equal_content(Bytes a, Bytes b) {
  return a.size() == b.size() && (a.empty() || a.data() == b.data() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

/// Takes `size` bytes and their padding from the front of `rest`.
Bytes take(Bytes& rest, uint64_t size) {
  if (size > rest.size() || padded(size) > rest.size()) damaged("a part of it lies beyond its end");
  if (!have_equal_content(rest.subspan(size, padding_after(size)), std::span(kZeros).first(padding_after(size))))
    damaged("its padding is not zero");
  return std::exchange(rest, rest.subspan(padded(size))).first(size);
}

[[noreturn]] void truncated(std::string_view how) {
  fail(ErrorKind::BadInput, "the engine file is truncated: {}; copy it again, or build it anew from its model", how);
}

Header checked_header(Bytes file) {
  require(looks_like_engine(file), "the file is not an eaves engine");
  Header header;
  if (file.size() < sizeof header) truncated("it ends within its header");
  std::memcpy(&header, file.data(), sizeof header);
  if (!checksums_agree(header.expected_checksum(), header.checksum)) damaged("its header does not match its checksum");
  if (header.version > kFormatVersion)
    fail(ErrorKind::Unsupported, "the engine file has format {}, and this release reads up to format {}; update eaves",
         header.version, kFormatVersion);
  if (file.size() < header.file_size) truncated(text("it has {} of its {} bytes", file.size(), header.file_size));
  if (file.size() > header.file_size) damaged(text("it has {} bytes instead of {}", file.size(), header.file_size));
  return header;
}

}  // namespace

bool looks_like_engine(Bytes bytes) {
  return !bytes.empty() && std::memcmp(bytes.data(), kMagic.data(), std::min(bytes.size(), kMagic.size())) == 0;
}

void damaged(std::string_view how) {
  fail(ErrorKind::BadInput, "the engine file is damaged: {}; copy it again, or build it anew from its model", how);
}

uint32_t ContainerWriter::add_blob(SharedBytes blob) {
  blobs_.push_back(std::move(blob));
  return blobs_.size() - 1;
}

std::vector<Extent> ContainerWriter::lay_out() {
  std::vector<Bytes> contents;
  contents.reserve(blobs_.size());
  for (const SharedBytes& blob : blobs_) contents.push_back(blob.bytes);
  const std::vector<uint64_t> sums = checksums(contents);

  std::vector<Extent> extents;
  std::multimap<uint64_t, size_t> stored;  // Numbers of distinct blobs, by checksum.
  uint64_t end = 0;
  for (size_t i = 0; i < contents.size(); ++i) {
    const auto [first, last] = stored.equal_range(sums[i]);
    const auto twin = std::find_if(
        first, last, [&](const auto& other) { return have_equal_content(contents[other.second], contents[i]); });
    if (twin != last) {
      extents.push_back(extents[twin->second]);
      continue;
    }
    extents.push_back({end, contents[i].size(), sums[i]});
    end += padded(contents[i].size());
    stored.emplace(sums[i], i);
    distinct_.push_back(contents[i]);
  }
  return extents;
}

std::vector<Bytes> ContainerWriter::finish(SharedBytes index) {
  index_ = std::move(index);
  const auto header = std::make_shared<Header>();
  header_ = {header->bytes(), header};

  std::vector<Bytes> pieces;
  const auto append = [&](Bytes piece) {
    pieces.push_back(piece);
    pieces.emplace_back(std::span(kZeros).first(padding_after(piece.size())));
    header->file_size += padded(piece.size());
  };
  append(header_.bytes);
  append(index_.bytes);
  std::ranges::for_each(distinct_, append);

  header->index_size = index_.bytes.size();
  header->index_checksum = hash_bytes(index_.bytes);
  header->checksum = header->expected_checksum();
  return pieces;
}

ContainerReader::ContainerReader(SharedBytes file) : file_(std::move(file)) {
  const Header header = checked_header(file_.bytes);
  blob_area_ = file_.bytes.subspan(sizeof header);
  index_ = take(blob_area_, header.index_size);
  if (!checksums_agree(hash_bytes(index_), header.index_checksum)) damaged("its index does not match its checksum");
}

void ContainerReader::open_blobs(std::vector<Extent> extents) {
  extents_ = extents;
  std::ranges::sort(extents);
  extents.erase(std::unique(extents.begin(), extents.end()), extents.end());

  std::vector<Bytes> contents;
  Bytes rest = blob_area_;
  for (const Extent& extent : extents) {
    if (extent.offset != blob_area_.size() - rest.size()) damaged("its blobs overlap, or leave gaps");
    contents.push_back(take(rest, extent.size));
  }
  if (!rest.empty()) damaged("its index does not account for its last bytes");
  if (!std::ranges::equal(checksums(contents, file_.owner), extents, checksums_agree, {}, &Extent::checksum))
    damaged("its weights or plans do not match their checksums");
}

SharedBytes ContainerReader::blob(uint32_t number) const {
  if (number >= extents_.size()) damaged("it refers to a blob that it lacks");
  return {blob_area_.subspan(extents_[number].offset, extents_[number].size), file_.owner};
}

}  // namespace eaves::engine_file
