// Results go to standard output; progress, notices and errors to standard error.
#pragma once

#include <cstdio>

#include "base/table.h"
#include "base/text.h"
#include "eaves/options.h"

namespace eaves::cli {

/// Writes a line, first clearing away the progress bar. Control characters other than line feeds are spelt out.
void write_line(std::FILE* stream, std::string_view line);

template <class... Args>
void print(fmt::format_string<Args...> pattern, Args&&... args) {
  write_line(stdout, vformat_text(pattern, fmt::make_format_args(args...)));
}

void log_message(LogLevel level, std::string_view message);

/// Gives the options a log, with debug messages if `verbose`, and a progress bar if standard error is a terminal.
void report_to_console(CommonOptions& options, bool verbose);

}  // namespace eaves::cli
