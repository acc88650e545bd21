// BuildOptions::io_types and channels_first: inputs and outputs that callers store otherwise than the model does.
#pragma once

#include "model/model.h"
#include "runtime/network.h"

namespace eaves::api {

inline bool changes_storage(const BuildOptions& options) {
  return !options.io_types.empty() || !options.channels_first.empty();
}

/// Before lowering: the profiles with their shapes in the model's order of axes. Free axes without a name get the one
/// that they will have in the caller's order.
std::vector<Profile> in_models_order(const BuildOptions& options, std::vector<model::Declaration>& inputs);

/// After lowering: adds the conversions to the graph.
void change_storage(Network& network, const BuildOptions& options);

}  // namespace eaves::api
