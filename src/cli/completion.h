// `eaves completion SHELL` prints a script, which asks `eaves completion -- WORDS` at each press of Tab.
#pragma once

#include <span>
#include <string>

namespace eaves::cli {

/// Takes the words after "completion".
void completion_command(std::span<const std::string> words);

}  // namespace eaves::cli
