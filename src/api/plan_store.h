#pragma once

#include <deque>
#include <mutex>

#include "api/machine.h"
#include "builder/stages.h"
#include "runtime/network.h"

namespace eaves::api {

/// An engine's plans for its machine. It is thread-safe, and gains plans but never changes or drops one.
class PlanStore {
 public:
  struct Entry : PlanEntry {
    std::shared_ptr<const LoadedPlan> loaded;  ///< Null for a described target.
  };

  /// It starts without profiles. The cache of `contents` holds other machines' plans, which are saved again as long as
  /// the profiles are those of its recipe.
  PlanStore(EngineContents contents, Machine machine, const CommonOptions& options);

  const Network& network() const { return *contents_.network; }
  const Machine& machine() const { return machine_; }
  std::span<const Stage> stages() const { return stages_; }

  // These three set it up, before any other thread sees it.

  /// Makes all builds repeat the choices of another engine.
  void repeat_choices_of(EngineContents other) { precedent_ = std::move(other); }
  /// Takes all its profiles and plans from a file.
  void adopt(const MachinePlans& stored);
  /// Adds a profile that sets `given`, and builds its plans unless that needs a request's sizes.
  void declare(const Ranges& given);

  /// The profiles that are built, then those that wait for a request.
  std::vector<Ranges> profiles() const;

  /// Refuses sizes that no profile holds.
  void check(const Bindings& sizes) const;
  /// The first plan of the first profile that holds these sizes, built now if need be.
  const Entry& first_plan_for(const Bindings& sizes);
  /// The plan of the stage after `previous`, for a run that has found `sizes`. Likewise.
  const Entry& plan_after(const Entry& previous, const Bindings& sizes);

  /// For each stage of a profile that has any plan, the earliest.
  std::vector<std::shared_ptr<const Plan>> plans_of(size_t profile) const;
  /// All that a file holds, with this machine's plans first. Refused while a profile has no plan at all.
  EngineContents snapshot() const;

 private:
  /// A profile that leaves sizes free.
  struct Open {
    Ranges given;
    Ranges accepted;
    bool has_default;
  };

  const Entry* find(std::optional<size_t> profile, size_t stage, const Bindings& sizes) const;
  const Open& find_open(const Bindings& sizes) const;
  std::vector<Ranges> built_profiles() const;

  const Entry& add(const PlanEntry& entry);
  const Entry& build_profile(const Ranges& ranges);
  const Entry& build_after(const Entry& previous, const Bindings& sizes);
  void build_ahead(const Entry& first);
  PlanOptions options_for(const Ranges& profile, size_t stage, const Bindings& sizes) const;
  const Plan* precedent_for(const Ranges& profile, size_t stage, const Bindings& sizes) const;

  const EngineContents contents_;
  const std::vector<Stage> stages_;
  const Machine machine_;
  const std::string cache_folder_;
  const Reporter reporter_;
  std::optional<EngineContents> precedent_;
  std::vector<Open> open_;

  std::mutex building_;  ///< Held for a whole build, during which the existing plans still serve. Guards `constants_`.
  ConstantPool constants_;
  mutable std::mutex mutex_;  ///< Guards `entries_`.
  std::deque<Entry> entries_;
};

}  // namespace eaves::api
