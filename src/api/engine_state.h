#pragma once

#include <list>

#include "api/dispatcher.h"

namespace eaves {

/// Hidden, because it would otherwise inherit the visibility of Engine.
struct __attribute__((visibility("hidden"))) Engine::State {
  /// `plans` has all its profiles. See Dispatcher for `graphs`.
  State(std::unique_ptr<api::PlanStore> plans, std::unique_ptr<api::Variants> graphs, BuildOptions built_with);

  static Engine make(std::unique_ptr<api::PlanStore> plans, std::unique_ptr<api::Variants> graphs,
                     BuildOptions built_with);
  static const State& of(const Engine& engine) { return *engine.state_; }

  /// All that another engine needs to be the same.
  EngineContents snapshot() const;

  const std::unique_ptr<api::PlanStore> store;
  const std::unique_ptr<api::Variants> variants;
  BuildOptions options;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::map<std::string, std::string> metadata;

  std::mutex pool_mutex;
  std::list<api::Dispatcher> idle_runners;  ///< For Engine::run: as many as ever ran at once.
};

}  // namespace eaves
