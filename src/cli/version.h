#pragma once

#include <string>

namespace eaves::cli {

/// The release, followed by the devices and libraries that this machine has.
std::string describe_version();

}  // namespace eaves::cli
