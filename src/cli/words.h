#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <string>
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

struct Setting {
  std::string_view name, value;
};

/// NAME=VALUE, where the name is not empty and may itself hold '='.
inline std::optional<Setting> split_setting(std::string_view word) {
  const size_t equals = word.rfind('=');
  if (equals == 0 || equals == std::string_view::npos) return std::nullopt;
  return Setting{word.substr(0, equals), word.substr(equals + 1)};
}

inline std::string_view trim(std::string_view word) {
  constexpr std::string_view kBlanks = " \t\r\n";
  word = word.substr(0, word.find_last_not_of(kBlanks) + 1);
  return word.empty() ? word : word.substr(word.find_first_not_of(kBlanks));
}

/// The last dot of a path and what follows it, in lower case.
inline std::string ending_of(std::string_view path) {
  std::string ending(path.substr(std::min(path.rfind('.'), path.size())));
  for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return ending;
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
