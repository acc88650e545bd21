#pragma once

#include "api/variants.h"
#include "eaves/eaves.h"

namespace eaves::api {

/// The graph that gives one request's outputs, for the tools that look at it.
struct Route {
  PlanStore* store = nullptr;
  std::shared_ptr<const Variant> variant;  ///< Owns `store`, unless that is the engine's own.
  NamedTensors inputs;                     ///< Those of the request that the graph takes.
  Bindings sizes;
  int questions = 0;  ///< The graphs that ran first, to find out which it is.
};

/// Refuses a request as running it would. `variants` is as for a Dispatcher, and the questions draw their random
/// numbers from `nonce`.
Route route_of(PlanStore& store, Variants* variants, const NamedTensors& inputs, int64_t nonce);

}  // namespace eaves::api
