#pragma once

#include "api/plan_store.h"
#include "explain/subject.h"

namespace eaves::api {

/// Times a request and traces its steps. That takes about a second, or two runs if those take longer.
explain::Measurement measure(PlanStore& store, const NamedTensors& inputs, const Reporter& reporter);

}  // namespace eaves::api
