#pragma once

#include "api/machine.h"
#include "eaves/scales.h"

namespace eaves::api {

/// A network whose precision is to be settled, and the machine on which it can run meanwhile.
struct Study {
  std::shared_ptr<const Network> network;
  std::span<const Ranges> profiles;  ///< What each sets.
  Machine machine;
  const BuildOptions& options;

  /// For each size that all profiles set, a range that holds them all.
  Ranges hull() const;
  /// The options of the builds on the way, whose notices the user is spared.
  CommonOptions quiet_options() const;
  /// A recipe that is quick to build.
  Recipe rough_recipe(Precision precision) const;
  Engine build(Recipe recipe) const;
};

}  // namespace eaves::api
