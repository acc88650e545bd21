// The public descriptions of tensors and plans.
#pragma once

#include "eaves/eaves.h"
#include "model/model.h"
#include "runtime/network.h"

namespace eaves::api {

/// Each of `profiles` is complete.
std::vector<TensorInfo> describe_inputs(const Network& network, std::span<const Ranges> profiles);
std::vector<TensorInfo> describe_outputs(const Network& network, std::span<const Ranges> profiles);
std::vector<TensorInfo> describe_inputs(const Model& model);

PlanInfo describe_plan(const Plan& plan);

}  // namespace eaves::api
