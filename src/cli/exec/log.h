// trtexec's log: each line has the time and a level. Warnings and errors go to standard error.
#pragma once

#include "base/text.h"

namespace eaves::cli::exec {

enum class Level : char { Verbose = 'V', Info = 'I', Warning = 'W', Error = 'E' };

void log(Level level, std::string_view lines);

template <class... Args>
void inform(fmt::format_string<Args...> pattern, Args&&... args) {
  log(Level::Info, vformat_text(pattern, fmt::make_format_args(args...)));
}

template <class... Args>
void warn(fmt::format_string<Args...> pattern, Args&&... args) {
  log(Level::Warning, vformat_text(pattern, fmt::make_format_args(args...)));
}

}  // namespace eaves::cli::exec
