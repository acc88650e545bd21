#pragma once

#include "eaves/tools.h"

namespace eaves::cli {

/// One JSON object each, with the keys that docs/tools.md lists.
std::string to_json(const Inspection& inspection);
std::string to_json(const Agreement& comparison);

}  // namespace eaves::cli
