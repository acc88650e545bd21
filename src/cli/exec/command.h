#pragma once

#include <span>
#include <string>

namespace eaves::cli::exec {

/// Does what trtexec would with these flags, and returns the exit status. `program` is how it was called.
int run(std::string_view program, std::span<const std::string> flags);

}  // namespace eaves::cli::exec
