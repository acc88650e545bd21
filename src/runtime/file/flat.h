// Small conveniences over FlatBuffers.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <unordered_map>

#include "runtime/file/container.h"

namespace eaves::engine_file {

template <class T>
using Offset = flatbuffers::Offset<T>;
template <class T>
using List = flatbuffers::Vector<Offset<T>>;

/// Since C++ leaves the order of a call's arguments open, all parts of a table are written before the call that creates
/// it. A file's bytes then do not depend on the compiler.
class FlatWriter : public flatbuffers::FlatBufferBuilder {
 public:
  /// Equal strings are stored once. FlatBuffers' own pool is a tree, in which names that start alike are slow to find.
  Offset<flatbuffers::String> string(std::string_view text) {
    const auto [entry, is_new] = strings_.try_emplace(std::string(text));
    return is_new ? entry->second = CreateString(entry->first) : entry->second;
  }

  /// A vector of what `write` returns for each item.
  template <class Range, class Write>
  auto list(const Range& items, const Write& write) {
    std::vector<decltype(write(*std::begin(items)))> written;
    for (const auto& item : items) written.push_back(write(item));
    return CreateVector(written);
  }

  auto strings(std::span<const std::string> items) {
    return list(items, [&](const std::string& item) { return string(item); });
  }

  template <class Root>
  SharedBytes finish(Offset<Root> root) {
    Finish(root);
    const auto buffer = std::make_shared<const flatbuffers::DetachedBuffer>(Release());
    return {std::as_bytes(std::span(buffer->data(), buffer->size())), buffer};
  }

 private:
  std::unordered_map<std::string, Offset<flatbuffers::String>> strings_;
};

/// FlatBuffers' verifier aligns a vector's length, but not items that are wider than that.
template <class Vector>
void check_alignment(const Vector* items) {
  constexpr size_t kAlignment = alignof(std::remove_pointer_t<decltype(items->Get(0))>);
  if (items->size() > 0 && reinterpret_cast<uintptr_t>(items->Data()) % kAlignment != 0)
    damaged("its structure is malformed");
}

/// What `read` returns for each item.
template <class Vector, class Read>
auto read_list(const Vector* items, const Read& read) {
  check_alignment(items);
  std::vector<decltype(read(items->Get(0)))> result;
  result.reserve(items->size());
  for (const auto item : *items) result.push_back(read(item));
  return result;
}

template <class T>
std::vector<T> read_numbers(const flatbuffers::Vector<T>* numbers) {
  check_alignment(numbers);
  return {numbers->begin(), numbers->end()};
}

/// A list that is absent is empty.
inline std::vector<std::string> read_strings(const List<flatbuffers::String>* strings) {
  if (strings == nullptr) return {};
  return read_list(strings, [](const flatbuffers::String* string) { return string->str(); });
}

/// An item that the file refers to by its place.
template <class T>
const T& referenced(const std::vector<T>& items, uint32_t place) {
  if (place >= items.size()) damaged("a reference in it leads nowhere");
  return items[place];
}

/// Checks that all offsets stay within the bytes.
template <class Root>
const Root& verified_root(std::span<const std::byte> bytes) {
  constexpr uint32_t kMaxDepth = 256;  // Two for each level of regions.
  constexpr uint32_t kMaxTables = 1U << 28;
  const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !flatbuffers::Verifier(start, bytes.size(), kMaxDepth, kMaxTables).VerifyBuffer<Root>(nullptr))
    damaged("its structure is malformed");
  return *flatbuffers::GetRoot<Root>(start);
}

}  // namespace eaves::engine_file
