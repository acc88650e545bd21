#pragma once

#include <mutex>

#include "api/machine.h"
#include "builder/stages/stages.h"
#include "runtime/network.h"

namespace eaves::api {

/// An engine's plans for its machine. It is thread-safe, and gains plans but never changes one. Of those that it
/// builds for requests, it keeps the most recently used.
class PlanStore {
 public:
  /// Its `profile` tells the profiles apart, but is their position only in a snapshot.
  struct Entry : PlanEntry {
    std::shared_ptr<const LoadedPlan> loaded;  ///< Null for a described target.
    Ranges profile_ranges;
    bool is_kept = false;  ///< For good, as those of a declared profile or a file are.
  };
  using Handle = std::shared_ptr<const Entry>;

  /// It starts without profiles. The cache of `contents` holds other machines' plans, which are saved again as long as
  /// the profiles are those of its recipe.
  PlanStore(EngineContents contents, Machine machine, const CommonOptions& options);
  /// For another graph of the same model. The two share their options, and their weights on the device.
  PlanStore(std::shared_ptr<const Network> variant, const PlanStore& parent);

  const Network& network() const { return *contents_.network; }
  /// The network and the recipe, to plan anew.
  EngineContents bare_contents() const { return {.network = contents_.network, .recipe = contents_.recipe}; }
  bool holds_other_plans() const { return !contents_.cache.empty(); }
  const Machine& machine() const { return machine_; }
  /// With their callbacks.
  const CommonOptions& common_options() const { return workshop_->options; }
  std::span<const Stage> stages() const { return stages_; }
  /// Whether requests must bind ops::nonce().
  bool draws_numbers() const { return draws_numbers_; }

  // These five set it up, before any other thread sees it.

  /// Makes all builds repeat the choices of another engine.
  void repeat_choices_of(EngineContents other) { precedent_ = std::move(other); }
  /// Takes the profiles of a store whose network has other constants, and plans them with its choices and its code.
  void inherit(const PlanStore& old);
  /// Takes all its profiles and plans from a file.
  void adopt(const MachinePlans& stored);
  /// Adds a profile that sets `given`, and builds its plans unless that needs a request's sizes.
  void declare(const Ranges& given);
  /// Adds one whose plans all wait for a request, and are tuned for its sizes.
  void await(const Ranges& given);

  /// The profiles that are built, then those that wait for a request.
  std::vector<Ranges> profiles() const;
  /// What the profiles were given.
  const std::vector<Ranges>& declared() const { return declared_; }

  /// Refuses sizes that no profile holds.
  void check(const Bindings& sizes) const;
  /// Refuses now those that their first plan, if there is one yet, would refuse when it runs.
  void check_conditions(const Bindings& sizes) const;
  /// The first plan of the first profile that holds these sizes, built now if need be.
  Handle first_plan_for(const Bindings& sizes);
  /// The plan of the stage after `previous`, for a run that has found `sizes`. Likewise.
  Handle plan_after(const Entry& previous, const Bindings& sizes);

  /// For each stage of a profile that has any plan, the earliest.
  std::vector<std::shared_ptr<const Plan>> plans_of(size_t profile) const;
  /// All that a file holds, with this machine's plans first. Refused while a profile has no plan at all.
  EngineContents snapshot() const;
  /// This machine's part of that, which may have no entries.
  MachinePlans plans() const;

 private:
  /// A profile that leaves sizes free.
  struct Open {
    Ranges given;
    Ranges accepted;
    bool has_default = false;
    bool follows_requests = false;
  };

  /// What the stores of one engine share.
  struct Workshop {
    explicit Workshop(const CommonOptions& options)
        : options(options), cache_folder(api::cache_folder(options.cache)), reporter(options.log, options.progress) {}

    const CommonOptions options;
    const std::string cache_folder;
    const Reporter reporter;
    std::mutex building;  ///< Held for a whole build, during which the existing plans still serve. Guards `constants`.
    ConstantPool constants;
  };

  struct Slot {
    Handle entry;
    uint64_t last_use;
  };

  Handle find(std::optional<size_t> profile, size_t stage, const Bindings& sizes) const;
  const Open& find_open(const Bindings& sizes) const;

  Handle add(const PlanEntry& entry, Ranges profile_ranges, bool is_kept);
  void drop_least_used();
  Handle build_profile(const Ranges& ranges, bool is_kept);
  Handle build_around(Ranges ranges, const Bindings& sizes);
  Handle build_after(const Entry& previous, const Bindings& sizes, bool is_kept);
  void build_ahead(Handle last);
  PlanOptions options_for(const Ranges& profile, size_t stage, const Bindings& sizes) const;
  const Plan* ancestor_for(const Ranges& profile, size_t stage, const Bindings& sizes) const;
  const Plan* precedent_for(const Ranges& profile, size_t stage, const Bindings& sizes) const;

  const EngineContents contents_;
  const std::vector<Stage> stages_;
  const Machine machine_;
  const bool draws_numbers_;
  const std::shared_ptr<Workshop> workshop_;
  std::optional<EngineContents> precedent_;
  MachinePlans ancestors_;  ///< After inherit(): the old plans, without their weights.
  std::vector<Ranges> declared_;
  std::vector<Open> open_;
  size_t next_profile_ = 0;  ///< Only builds use it.

  mutable std::mutex mutex_;         ///< Guards the rest.
  mutable std::vector<Slot> slots_;  ///< In the order in which they were built.
  mutable uint64_t clock_ = 0;
};

}  // namespace eaves::api
