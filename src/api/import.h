#pragma once

#include "base/reporter.h"
#include "model/model.h"
#include "runtime/network.h"

namespace eaves::api {

struct ImportedModel {
  std::shared_ptr<const Network> network;
  std::vector<Ranges> profiles;  ///< What each profile sets. There is at least one.
};

/// Lowers a model. Sizes that have one value in all profiles are fixed beforehand, which settles what lowering cannot
/// decide about a symbol, such as whether it broadcasts.
///
/// An ONNX model whose graph depends on the request gives a deferred network, which keeps `files`.
ImportedModel import_model(Model model, const BuildOptions& options, const Reporter& reporter,
                           const std::map<std::string, SharedBytes>& files = {});

/// Writes the sizes that have one value in `profile` into the declarations of the inputs.
void fix_sizes(Model& model, const Profile& profile);

}  // namespace eaves::api
