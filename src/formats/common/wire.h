// Protobuf's wire format, as the readers share it.
#pragma once

#include <bit>
#include <protozero/pbf_reader.hpp>
#include <vector>

namespace eaves::formats {

static_assert(std::endian::native == std::endian::little, "weights are used in place, and files store them this way");

using Message = protozero::pbf_reader;

// Labels for a switch on Message::tag_and_type(). protozero does not check wire types in release builds; matching on
// both makes a field of the wrong type an unknown one, which is skipped.
constexpr uint32_t varint(uint32_t field) { return protozero::tag_and_type(field, protozero::pbf_wire_type::varint); }
constexpr uint32_t fixed32(uint32_t field) { return protozero::tag_and_type(field, protozero::pbf_wire_type::fixed32); }
constexpr uint32_t fixed64(uint32_t field) { return protozero::tag_and_type(field, protozero::pbf_wire_type::fixed64); }
constexpr uint32_t delimited(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

/// Appends the current field of a repeated integer, which may be packed or not.
inline void append_integers(Message& message, std::vector<int64_t>& into) {
  if (message.wire_type() == protozero::pbf_wire_type::varint) {
    into.push_back(message.get_int64());
    return;
  }
  for (const int64_t value : message.get_packed_int64()) into.push_back(value);
}

}  // namespace eaves::formats
