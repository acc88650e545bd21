// What every function of the C API does with its arguments and its failures.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>

#include "eaves/c.h"
#include "eaves/error.h"

namespace eaves::c {

/// Keeps the message of the exception that is being handled, and returns its status.
eaves_status report_current_exception() noexcept;

template <class Body>
eaves_status status_of(const Body& body) noexcept {
  try {
    body();
    return EAVES_OK;
  } catch (...) {
    return report_current_exception();
  }
}

[[noreturn]] inline void misused(const std::string& message) { throw Error(ErrorKind::Usage, message); }

template <class T>
T* needed(T* pointer, const char* name) {
  if (pointer == nullptr) misused(std::string("'") + name + "' is null");
  return pointer;
}

template <class T>
std::span<const T> array_of(const T* items, size_t count, const char* name) {
  return {count > 0 ? needed(items, name) : items, count};
}

template <class Struct>
size_t size_of(const Struct& given, const char* name) {
  constexpr size_t kLargest = 1 << 16;
  if (given.struct_size < sizeof(size_t) || given.struct_size % alignof(Struct) != 0 || given.struct_size > kLargest)
    misused(std::string("the struct_size of '") + name + "' is " + std::to_string(given.struct_size) +
            "; set it to the struct's sizeof");
  return given.struct_size;
}

/// The options as this release knows them. An older caller lacks the last fields; a newer one must not have set its
/// own.
template <class Options>
Options up_to_date(const Options* given) {
  Options options{};
  if (given == nullptr) return options;
  const std::span bytes(reinterpret_cast<const char*>(given), size_of(*given, "options"));
  const size_t known = std::min(bytes.size(), sizeof options);
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; }))
    throw Error(ErrorKind::Unsupported, "an option is set that only a later release of eaves has; update, or zero it");
  std::memcpy(&options, given, known);
  return options;
}

}  // namespace eaves::c
