#pragma once

#include <list>

#include "api/runner.h"

namespace eaves {

/// Hidden, because it would otherwise inherit the visibility of Engine.
struct __attribute__((visibility("hidden"))) Engine::State {
  /// `plans` has all its profiles.
  State(std::unique_ptr<api::PlanStore> plans, BuildOptions built_with);

  const std::unique_ptr<api::PlanStore> store;
  BuildOptions options;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::map<std::string, std::string> metadata;

  std::mutex pool_mutex;
  std::list<api::Runner> idle_runners;  ///< For Engine::run: as many as ever ran at once.
};

}  // namespace eaves
