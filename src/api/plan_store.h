#pragma once

#include <mutex>

#include "api/machine.h"
#include "builder/stages.h"
#include "runtime/network.h"

namespace eaves::api {

/// An engine's plans for its machine, one for each profile. It is thread-safe, and gains plans but never changes one.
class PlanStore {
 public:
  /// It starts without profiles. The cache of `contents` holds other machines' plans, which are saved again as long as
  /// the profiles are those of its recipe.
  PlanStore(EngineContents contents, Machine machine, const CommonOptions& options);

  const Network& network() const { return *contents_.network; }
  const Machine& machine() const { return machine_; }
  /// A profile's plan is that of the first.
  std::span<const Stage> stages() const { return stages_; }

  // These three set it up, before any other thread sees it.

  /// Makes all builds repeat the choices of another engine.
  void repeat_choices_of(EngineContents other) { precedent_ = std::move(other); }
  /// Adds a profile with the plan that a file held.
  void adopt(Ranges ranges, std::shared_ptr<const Plan> plan);
  /// Adds a profile that sets `given`, and builds its plan unless that needs a request's sizes.
  void declare(const Ranges& given);

  /// The profiles that are built, then those that wait for a request.
  std::vector<Ranges> profiles() const;

  /// Refuses sizes that no profile holds.
  void check(const Bindings& sizes) const;
  /// The plan of the first profile that holds these sizes, built now if need be.
  std::shared_ptr<const LoadedPlan> plan_for(const Bindings& sizes);
  /// The plan of a later stage, for a run that began with the plan `first` and has found `sizes`. Likewise.
  std::shared_ptr<const LoadedPlan> later_plan_for(const Plan& first, size_t stage, const Bindings& sizes);

  /// A profile's plan, and the first that was built for each later stage, as far as requests have come.
  std::vector<std::shared_ptr<const Plan>> plans_of(size_t profile) const;

  /// All that a file holds, with this machine's plans first. Refused while a profile has no plan at all.
  EngineContents snapshot() const;

 private:
  struct Built {
    Ranges ranges;
    std::shared_ptr<const Plan> plan;
    std::shared_ptr<const LoadedPlan> loaded;  ///< Null for a described target.
  };

  /// These are not saved.
  struct Later {
    const Plan* first;
    size_t stage;
    std::shared_ptr<const StagePlan> plan;
    std::shared_ptr<const LoadedPlan> loaded;
  };

  /// A profile that leaves sizes free.
  struct Open {
    Ranges given;
    Ranges accepted;
    bool has_default;
  };

  PlanOptions options_for(const Ranges& ranges) const;
  void build(const Ranges& ranges);
  const Plan* precedent_for(const Ranges& ranges) const;
  std::shared_ptr<const LoadedPlan> find_built(const Bindings& sizes) const;
  std::shared_ptr<const LoadedPlan> find_later(const Plan& first, size_t stage, const Bindings& sizes) const;
  Ranges ranges_of(const Plan& first) const;
  const Open& find_open(const Bindings& sizes) const;

  const EngineContents contents_;
  const std::vector<Stage> stages_;
  const Machine machine_;
  const std::string cache_folder_;
  const Reporter reporter_;
  std::optional<EngineContents> precedent_;
  std::vector<Open> open_;

  std::mutex building_;       ///< Held for a whole build, during which the existing plans still serve.
  mutable std::mutex mutex_;  ///< Guards what follows.
  std::vector<Built> built_;
  std::vector<Later> later_;
};

}  // namespace eaves::api
