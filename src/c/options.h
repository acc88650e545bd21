#pragma once

#include "eaves/c.h"
#include "eaves/options.h"

namespace eaves::c {

/// Null gives the defaults.
BuildOptions options_of(const eaves_build_options* given);
LoadOptions options_of(const eaves_load_options* given);

}  // namespace eaves::c
