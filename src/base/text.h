#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "eaves/tensor.h"

namespace eaves {

std::string vformat_text(fmt::string_view pattern, fmt::format_args args);

/// fmt::format, with the formatting code compiled once instead of in every file.
template <class... Args>
std::string text(fmt::format_string<Args...> pattern, Args&&... args) {
  return vformat_text(pattern, fmt::make_format_args(args...));
}

template <class Range, class Describe>
std::string join(const Range& items, std::string_view separator, const Describe& describe) {
  std::string joined;
  std::string_view before;
  for (const auto& item : items) {
    joined.append(before).append(describe(item));
    before = separator;
  }
  return joined;
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return text("{}", item); });
}

/// Such as "[1, 3, 224, 224]".
std::string to_string(const Dims& dims);

/// Such as "1.5 MiB".
std::string describe_bytes(int64_t bytes);

}  // namespace eaves
