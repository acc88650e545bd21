#pragma once

#include "api/route.h"
#include "eaves/tools.h"

namespace eaves::api {

/// eaves::compare, for the graph that serves the request.
Agreement compare_on(const Route& route, const BuildOptions& built_with, const CompareOptions& options);

}  // namespace eaves::api
