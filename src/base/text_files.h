// What becomes of files on their way through editors and repositories.
#pragma once

#include <string_view>

namespace eaves {

inline constexpr std::string_view kLfsPointer = "version https://git-lfs";
inline constexpr std::string_view kLfsVerdict =
    "a Git LFS pointer, not the file itself; fetch that with `git lfs pull`";

/// Editors on Windows put one before UTF-8.
constexpr std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

}  // namespace eaves
