#include "formats/tensorflow/reader/fields.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "formats/common/wire.h"

namespace eaves::tensorflow {
namespace {

using formats::delimited;
using formats::varint;

[[noreturn]] void refuse_damage() {
  fail(ErrorKind::BadInput, "the file is truncated or damaged; copy or export it again");
}

}  // namespace

uint64_t take_varint(std::string_view& bytes) {
  const char* position = bytes.data();
  try {
    const uint64_t value = protozero::decode_varint(&position, bytes.data() + bytes.size());
    bytes.remove_prefix(position - bytes.data());
    return value;
  } catch (const protozero::exception&) {
    refuse_damage();
  }
}

std::string_view take(std::string_view& bytes, uint64_t size) {
  if (size > bytes.size()) refuse_damage();
  const std::string_view front = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return front;
}

Fields::Fields(std::string_view bytes) {
  using Wire = protozero::pbf_wire_type;
  while (!bytes.empty()) {
    Field field{.tag = static_cast<uint32_t>(take_varint(bytes))};
    if (field.tag < varint(1)) refuse_damage();
    switch (static_cast<Wire>(field.tag & 7)) {
      case Wire::varint: field.integer = static_cast<int64_t>(take_varint(bytes)); break;
      case Wire::fixed32: field.bytes = take(bytes, 4); break;
      case Wire::fixed64: field.bytes = take(bytes, 8); break;
      case Wire::length_delimited: field.bytes = take(bytes, take_varint(bytes)); break;
      default: refuse_damage();
    }
    fields_.push_back(field);
  }
}

bool Fields::has(uint32_t number) const {
  return std::ranges::any_of(fields_, [&](const Field& field) { return field.tag >> 3 == number; });
}

std::string_view Fields::bytes(uint32_t number) const {
  const auto last = std::ranges::find(fields_.rbegin(), fields_.rend(), delimited(number), &Field::tag);
  return last != fields_.rend() ? last->bytes : std::string_view();
}

int64_t Fields::integer(uint32_t number) const {
  const auto last = std::ranges::find(fields_.rbegin(), fields_.rend(), varint(number), &Field::tag);
  return last != fields_.rend() ? last->integer : 0;
}

uint32_t Fields::fixed32(uint32_t number) const {
  uint32_t value = 0;
  for (const Field& field : fields_)
    if (field.tag == formats::fixed32(number)) std::memcpy(&value, field.bytes.data(), sizeof value);
  return value;
}

std::vector<std::string_view> Fields::all(uint32_t number) const {
  std::vector<std::string_view> found;
  for (const Field& field : fields_)
    if (field.tag == delimited(number)) found.push_back(field.bytes);
  return found;
}

std::vector<int64_t> Fields::integers(uint32_t number) const {
  std::vector<int64_t> found;
  for (const Field& field : fields_) {
    if (field.tag == varint(number)) found.push_back(field.integer);
    if (field.tag != delimited(number)) continue;
    for (std::string_view rest = field.bytes; !rest.empty();) found.push_back(static_cast<int64_t>(take_varint(rest)));
  }
  return found;
}

template <class Real>
std::vector<double> Fields::reals(uint32_t single, uint32_t packed) const {
  std::vector<double> found;
  for (const Field& field : fields_) {
    if (field.tag != single && field.tag != packed) continue;
    for (std::string_view rest = field.bytes; !rest.empty();) {
      Real value = 0;
      std::memcpy(&value, take(rest, sizeof value).data(), sizeof value);
      found.push_back(value);
    }
  }
  return found;
}

std::vector<double> Fields::floats(uint32_t number) const {
  return reals<float>(formats::fixed32(number), delimited(number));
}

std::vector<double> Fields::doubles(uint32_t number) const {
  return reals<double>(formats::fixed64(number), delimited(number));
}

std::map<std::string_view, std::string_view> Fields::map(uint32_t number) const {
  std::map<std::string_view, std::string_view> entries;
  for (const std::string_view bytes : all(number)) {
    const Fields entry(bytes);
    entries[entry.bytes(1)] = entry.bytes(2);
  }
  return entries;
}

}  // namespace eaves::tensorflow
