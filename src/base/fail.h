#pragma once

#include <source_location>
#include <string_view>

#include "base/text.h"
#include "eaves/error.h"

namespace eaves {

/// Throws an Error. The message starts in lower case, has no full stop at its end, and names the cause and the way out.
template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> pattern, Args&&... args) {
  throw Error(kind, vformat_text(pattern, fmt::make_format_args(args...)));
}

/// Refuses bad input unless `condition` holds.
template <class... Args>
void require(bool condition, fmt::format_string<Args...> pattern, Args&&... args) {
  if (!condition) throw Error(ErrorKind::BadInput, vformat_text(pattern, fmt::make_format_args(args...)));
}

/// Reports a fault in eaves itself.
[[noreturn]] void broken(std::string_view what, std::source_location where = std::source_location::current());

/// States an invariant, which release builds check too.
inline void ensure(bool condition, std::string_view expectation,
                   std::source_location where = std::source_location::current()) {
  if (!condition) broken(expectation, where);
}

}  // namespace eaves
