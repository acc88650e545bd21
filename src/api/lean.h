// BuildOptions::lean: engine files that hold plans, and of the network only what running them needs.
#pragma once

#include "api/plan_store.h"

namespace eaves::api {

/// Refuses a network that needs its graph while it serves.
void check_can_be_lean(const PlanStore& store);

/// `contents` is a snapshot of `store`.
EngineContents without_lasting_part(EngineContents contents, const PlanStore& store);

/// Refuses a lean engine, which cannot be `done`, such as "refitted".
void require_graph(const Network& network, std::string_view done);

}  // namespace eaves::api
