#pragma once

#include "api/plan_store.h"
#include "eaves/tools.h"

namespace eaves::api {

/// eaves::compare, for the graph that serves the request.
Agreement compare_on(PlanStore& store, const BuildOptions& built_with, const NamedTensors& inputs,
                     const CompareOptions& options);

}  // namespace eaves::api
