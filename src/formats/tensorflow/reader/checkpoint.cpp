// A checkpoint's index is a LevelDB table from names to the places of tensors in its data files.
#include <array>
#include <cstring>

#include "base/checksum.h"
#include "base/fail.h"
#include "formats/tensorflow/reader/readers.h"

namespace eaves::tensorflow {
namespace {

constexpr std::string_view kMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr size_t kFooterSize = 48;
/// A name may share its start with the one before, so without this a small index could hold endless text.
constexpr size_t kLongestName = 1 << 12;
constexpr std::string_view kDamaged =
    "the index of its variables is truncated or damaged; copy or export the model again";

template <class Word>
Word take_word(std::string_view& bytes) {
  Word word = 0;
  std::memcpy(&word, take(bytes, sizeof word).data(), sizeof word);
  return word;
}

/// CRC-32C, eight bytes at a time, scrambled as LevelDB stores it.
uint32_t checksum(std::string_view bytes) {
  // Entry [k][b] is the remainder of the byte b followed by k zero bytes.
  static const auto remainders = [] {
    std::array<std::array<uint32_t, 256>, 8> table{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t remainder = byte;
      for (auto& row : table) {
        for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * 0x82f63b78;
        row[byte] = remainder;
      }
    }
    return table;
  }();
  uint32_t crc = UINT32_MAX;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    word ^= std::exchange(crc, 0);
#pragma GCC unroll 8
    for (int at = 0; at < 8; ++at) crc ^= remainders[7 - at][word >> 8 * at & 0xff];
  }
  for (const char byte : bytes) crc = crc >> 8 ^ remainders[0][(crc ^ static_cast<uint8_t>(byte)) & 0xff];
  return (~crc >> 15 | ~crc << 17) + 0xa282ead8;
}

/// Undoes Snappy, which alternates literal bytes with copies of earlier ones.
std::string expanded(std::string_view packed) {
  const uint64_t size = take_varint(packed);
  const auto number = [&](size_t width) {
    size_t value = 0;
    std::memcpy(&value, take(packed, width).data(), width);
    return value;
  };
  std::string plain;
  while (!packed.empty()) {
    const size_t tag = number(1);
    const size_t kind = tag & 3;
    const size_t high = tag >> 2;
    if (kind == 0) {
      plain += take(packed, 1 + (high < 60 ? high : number(high - 59)));
      continue;
    }
    const size_t distance = kind == 1 ? high >> 3 << 8 | number(1) : number(kind == 2 ? 2 : 4);
    require(distance > 0 && distance <= plain.size(), kDamaged);
    for (size_t left = kind == 1 ? 4 + (high & 7) : 1 + high; left > 0; --left) plain += plain[plain.size() - distance];
  }
  require(plain.size() == size, kDamaged);
  return plain;
}

/// Takes a block's offset and size from `handle`, and returns the block's entries.
std::map<std::string, std::string> read_block(std::string_view file, std::string_view& handle) {
  take(file, take_varint(handle));
  const uint64_t size = std::min<uint64_t>(take_varint(handle), file.size());
  const std::string_view stored = take(file, size + 1);  // The last byte says whether it is compressed.
  require(checksums_agree(checksum(stored), take_word<uint32_t>(file)), kDamaged);
  const std::string plain = stored.back() != 0 ? expanded(stored.substr(0, size)) : std::string(stored.substr(0, size));
  require(plain.size() >= 4, kDamaged);

  std::string_view block = plain;
  std::string_view trailer = block.substr(block.size() - 4);
  const uint64_t restarts = take_word<uint32_t>(trailer);
  block = take(block, block.size() - 4 * (restarts + 1));
  std::map<std::string, std::string> entries;
  for (std::string key; !block.empty();) {
    const uint64_t shared = take_varint(block);
    const uint64_t own = take_varint(block);
    const uint64_t value_size = take_varint(block);
    key = key.substr(0, shared).append(take(block, own));
    require(key.size() <= kLongestName, kDamaged);
    entries[key] = take(block, value_size);
  }
  return entries;
}

}  // namespace

bool Checkpoint::is_index(std::string_view bytes) { return bytes.size() >= kFooterSize && bytes.ends_with(kMagic); }

Checkpoint::Checkpoint(std::string prefix) : prefix_(std::move(prefix)) {
  const SharedBytes index = map_file(prefix_ + ".index");
  const std::string_view file = as_text(index.bytes);
  require(is_index(file), kDamaged);
  std::string_view footer = file.substr(file.size() - kFooterSize);
  read_block(file, footer);  // Statistics.
  for (const auto& [last_key, place] : read_block(file, footer)) {
    std::string_view handle = place;
    std::map<std::string, std::string> block = read_block(file, handle);
    entries_.merge(block);
    require(block.empty(), kDamaged);  // No name is listed twice, and so no block.
  }
}

model::Attribute Checkpoint::tensor(const std::string& name) {
  enum : uint8_t { kType = 1, kShape, kShard, kOffset, kSize, kChecksum, kSlices };
  const auto found = entries_.find(name);
  if (found == entries_.end()) return model::Opaque{text("variable '{}', which the checkpoint lacks", name)};
  const Fields entry(found->second);
  const std::optional<DType> dtype = dtype_of(entry.integer(kType));
  if (!dtype) return model::Opaque{describe_type(entry.integer(kType))};
  if (entry.has(kSlices)) return model::Opaque{"partitioned variable"};

  const int64_t shard = entry.integer(kShard);
  const std::string path = text("{}.data-{:05}-of-{:05}", prefix_, shard, Fields(entries_[""]).integer(1));
  if (!shards_.contains(shard)) shards_[shard] = map_file(path);
  std::string_view bytes = as_text(shards_[shard].bytes);
  bytes = bytes.substr(std::min<uint64_t>(entry.integer(kOffset), bytes.size()), entry.integer(kSize));
  require(checksums_agree(checksum(bytes), entry.fixed32(kChecksum)),
          "'{}' is truncated or damaged; copy or export the model again", path);
  return tensor_in_place(*dtype, read_shape(entry.message(kShape)).value_or(Dims{-1}), bytes, shards_[shard].owner);
}

}  // namespace eaves::tensorflow
