// Protobuf's wire format, as the reader's files share it.
#pragma once

#include <protozero/buffer_string.hpp>
#include <string>
#include <utility>

#include "formats/common/wire.h"

namespace eaves::onnx {

using namespace formats;

/// Skips the current field, and appends it to `kept`.
inline void keep(Message& message, std::string& kept) {
  const uint32_t key = message.tag_and_type();
  const char* start = message.data().data();
  message.skip();
  protozero::add_varint_to_buffer(&kept, key);
  kept.append(start, message.data().data());
}

/// A StringStringEntryProto.
inline std::pair<std::string, std::string> read_entry(Message message) {
  enum : uint8_t { kKey = 1, kValue = 2 };
  std::pair<std::string, std::string> entry;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(kKey): entry.first = message.get_string(); break;
      case delimited(kValue): entry.second = message.get_string(); break;
      default: message.skip();
    }
  }
  return entry;
}

}  // namespace eaves::onnx
