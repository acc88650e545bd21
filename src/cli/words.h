#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <vector>

namespace eaves::cli {

/// The pieces between separators, empty ones included.
inline std::vector<std::string_view> split(std::string_view whole, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; (end = whole.find(separator)) != std::string_view::npos; whole.remove_prefix(end + 1))
    pieces.push_back(whole.substr(0, end));
  pieces.push_back(whole);
  return pieces;
}

inline std::string_view trim(std::string_view word) {
  constexpr std::string_view kBlanks = " \t\r\n";
  word = word.substr(0, word.find_last_not_of(kBlanks) + 1);
  return word.empty() ? word : word.substr(word.find_first_not_of(kBlanks));
}

/// Nothing unless the whole word is a number.
template <class Number>
std::optional<Number> parse_number(std::string_view word) {
  word = trim(word);
  Number number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number) : std::nullopt;
}

}  // namespace eaves::cli
