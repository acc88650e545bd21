#pragma once

#include <string_view>

namespace eaves::explain {

/// The files of page/ as one, embedded at build time. The data goes in place of "{{report}}".
std::string_view page_template();

}  // namespace eaves::explain
