// The public descriptions of tensors and plans.
#pragma once

#include "eaves/eaves.h"
#include "model/model.h"
#include "runtime/network.h"

namespace eaves::api {

/// Each of `profiles` is complete.
std::vector<TensorInfo> describe_inputs(const Network& network, std::span<const Ranges> profiles);
void note_formats(std::span<TensorInfo> inputs, const std::map<std::string, std::string>& formats);
std::vector<TensorInfo> describe_outputs(const Network& network, std::span<const Ranges> profiles);
std::vector<TensorInfo> describe_inputs(const Model& model, std::span<const TensorInfo> better_known = {});
/// For a model that is lowered for each kind of request. `example` is one of its graphs, or null.
std::vector<TensorInfo> describe_outputs(const Model& model, const Graph* example);

/// The stages of one profile, as one list of steps.
PlanInfo describe_plans(std::span<const std::shared_ptr<const Plan>> stages);

}  // namespace eaves::api
