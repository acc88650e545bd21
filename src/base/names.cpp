#include "base/names.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <numeric>
#include <set>

#include "base/text.h"

namespace eaves {
namespace {

bool is_harmless(uint32_t code) {
  const auto within = [code](uint32_t first, uint32_t last) { return first <= code && code <= last; };
  const bool is_control = code < 0x20 || within(0x7f, 0x9f);
  const bool redirects = code == 0x61c || within(0x200e, 0x200f) || within(0x2028, 0x202e) || within(0x2066, 0x2069);
  return !is_control && !redirects && !within(0xd800, 0xdfff) && code <= 0x10ffff;
}

/// The bytes of the first character, or 0 if it must be spelt out.
size_t harmless_length(std::string_view rest) {
  const auto first = static_cast<uint8_t>(rest[0]);
  const size_t length = std::countl_one(first);
  if (length == 0) return is_harmless(first) ? 1 : 0;
  if (length == 1 || length > std::min<size_t>(rest.size(), 4)) return 0;
  uint32_t code = first & (0x7f >> length);
  for (const char next : rest.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr uint32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  return code >= kLeastOfLength[length] && is_harmless(code) ? length : 0;
}

/// How many edits turn `name` into any part of `candidate`, whatever their case. People leave out scopes and suffixes.
size_t edits_to_part(std::string_view name, std::string_view candidate) {
  std::vector<size_t> edits(name.size() + 1);
  std::iota(edits.begin(), edits.end(), 0);
  size_t fewest = edits.back();
  for (const unsigned char letter : candidate) {
    size_t diagonal = 0;
    for (size_t i = 1; i < edits.size(); ++i) {
      const bool differs = std::tolower(letter) != std::tolower(static_cast<unsigned char>(name[i - 1]));
      diagonal = std::exchange(edits[i], std::min({edits[i] + 1, edits[i - 1] + 1, diagonal + (differs ? 1 : 0)}));
    }
    fewest = std::min(fewest, edits.back());
  }
  return fewest;
}

}  // namespace

std::string printable(std::string_view name) {
  std::string shown;
  while (!name.empty()) {
    const size_t length = harmless_length(name);
    if (length > 0) {
      shown += name.substr(0, length);
    } else {
      shown += name[0] == '\n' ? "\\n" : text("\\x{:02x}", static_cast<uint8_t>(name[0]));
    }
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

std::string nearest_names(std::string_view name, std::span<const std::string> candidates) {
  constexpr size_t kMost = 3;
  std::set<std::tuple<size_t, size_t, std::string_view>> best;
  for (const std::string& candidate : candidates) {
    const size_t surplus = std::max(candidate.size(), name.size()) - std::min(candidate.size(), name.size());
    best.emplace(edits_to_part(name, candidate), surplus, candidate);
    if (best.size() > kMost) best.erase(std::prev(best.end()));
  }
  std::string listed;
  for (size_t left = best.size(); const auto& [edits, surplus, candidate] : best) {
    --left;
    listed += text("'{}'{}", printable(candidate), left > 1 ? ", " : left == 1 ? " and " : "");
  }
  return listed;
}

}  // namespace eaves
