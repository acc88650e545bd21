#include "api/plan_store.h"

#include <algorithm>

#include "api/profiles.h"
#include "base/fail.h"
#include "builder/symbols.h"
#include "ops/nonce.h"
#include "runtime/signature.h"

namespace eaves::api {
namespace {

/// For each stage.
constexpr int64_t kMostPlansForRequests = 32;

bool needs_nonce(const Network& network) {
  if (network.left_out) return network.left_out->draws_numbers;
  return builder::symbols_of(network.graph).contains(std::string(ops::kNonce));
}

std::vector<Stage> stages_of(const Network& network) {
  if (!network.left_out) return split_into_stages(network.graph);
  std::vector<Stage> only;
  only.push_back({network.graph.clone(), network.left_out->counts, network.left_out->conditions});
  return only;
}

/// Such as "'height' and 'width'".
std::string name_all(const std::vector<std::string>& symbols) { return text("'{}'", join(symbols, "' and '")); }

bool agrees_with(const Ranges& complete, const Ranges& given) {
  return std::ranges::all_of(
      given, [&](const auto& set) { return !complete.contains(set.first) || complete.at(set.first) == set.second; });
}

bool serves(const PlanEntry& entry, std::optional<size_t> profile, size_t stage, const Bindings& sizes) {
  return entry.profile == profile.value_or(entry.profile) && entry.stage == stage && holds(entry.ranges, sizes);
}

void drop_weights(Plan& plan) {
  plan.buffers.clear();
  for (Step& step : plan.steps) {
    step.graph = nullptr;
    std::ranges::for_each(step.regions, drop_weights);
  }
  // Code that came from a file would keep all of that alive.
  for (Tensor& code : plan.code) code = code.clone();
}

}  // namespace

PlanStore::PlanStore(EngineContents contents, Machine machine, const CommonOptions& options)
    : contents_(std::move(contents)),
      stages_(stages_of(network())),
      machine_(std::move(machine)),
      draws_numbers_(needs_nonce(network())),
      workshop_(std::make_shared<Workshop>(options)) {}

PlanStore::PlanStore(std::shared_ptr<const Network> variant, const PlanStore& parent)
    : contents_{.network = std::move(variant), .recipe = parent.contents_.recipe},
      stages_(stages_of(network())),
      machine_(parent.machine_),
      draws_numbers_(needs_nonce(network())),
      workshop_(parent.workshop_) {}

void PlanStore::adopt(const MachinePlans& stored) {
  const std::scoped_lock lock(workshop_->building);
  declared_ = stored.profiles();
  next_profile_ = declared_.size();
  for (const PlanEntry& entry : stored.entries) add(entry, declared_.at(entry.profile), true);
}

void PlanStore::inherit(const PlanStore& old) {
  ancestors_ = old.plans();
  for (PlanEntry& entry : ancestors_.entries) {
    Plan plan = *entry.plan;
    drop_weights(plan);
    entry.plan = std::make_shared<const Plan>(std::move(plan));
  }
  for (const Ranges& given : old.declared_) declare(given);
  // Those that requests asked for.
  for (const Ranges& ranges : ancestors_.profiles()) {
    const Ranges own = complete(network().graph, ranges, [](const std::string&) { return SizeRange(1); });
    if (std::ranges::count(plans().profiles(), own) == 0) build_ahead(build_profile(own, false));
  }
}

void PlanStore::await(const Ranges& given) {
  const Ranges accepted = complete(network().graph, given, [](const std::string&) { return kAnySize; });
  open_.push_back({.given = given, .accepted = accepted, .follows_requests = true});
}

void PlanStore::declare(const Ranges& given) {
  const Graph& graph = network().graph;
  declared_.push_back(given);
  const UnsetSizes unset = unset_sizes(graph, given);
  if (!unset.symbols.empty()) {
    open_.push_back({given, complete(graph, given, [](const std::string&) { return kAnySize; }), unset.are_batches});
    if (!unset.are_batches) return;
    workshop_->reporter.notice(
        text("nothing sets the free batch size {}, so it is 1; choose another with --shape or --dim",
             name_all(unset.symbols)));
  }
  build_ahead(build_profile(complete(graph, given, [](const std::string&) { return SizeRange(1); }), true));
}

PlanStore::Handle PlanStore::add(const PlanEntry& entry, Ranges profile_ranges, bool is_kept) {
  auto loaded = machine_.is_described()
                    ? nullptr
                    : std::make_shared<const LoadedPlan>(entry.plan, machine_.devices(), &workshop_->constants);
  Handle added = std::make_shared<const Entry>(Entry{entry, std::move(loaded), std::move(profile_ranges), is_kept});
  const std::scoped_lock lock(mutex_);
  slots_.push_back({added, ++clock_});
  drop_least_used();
  return added;
}

/// A context that is using a plan keeps it alive.
void PlanStore::drop_least_used() {
  const auto may_go = [](const Slot& slot) { return !slot.entry->is_kept; };
  if (std::ranges::count_if(slots_, may_go) <= kMostPlansForRequests * std::ssize(stages_)) return;
  const Handle oldest = std::ranges::min(slots_, {}, [](const Slot& slot) {
                          return std::pair(slot.entry->is_kept, slot.last_use);
                        }).entry;
  std::erase_if(slots_, [&](const Slot& slot) {
    return slot.entry == oldest || (oldest->stage == 0 && slot.entry->profile == oldest->profile);
  });
}

PlanStore::Handle PlanStore::build_profile(const Ranges& ranges, bool is_kept) {
  Plan plan = build_plan(stages_.front().graph, machine_.backends(), options_for(ranges, 0, {}), workshop_->reporter);
  return add({next_profile_++, 0, ranges, std::make_shared<const Plan>(std::move(plan))}, ranges, is_kept);
}

/// A variant holds only for some sizes. Those of the request are among them, but the rest of the range need not be.
PlanStore::Handle PlanStore::build_around(Ranges ranges, const Bindings& sizes) {
  for (auto& [name, range] : ranges) range.opt = sizes.at(name);
  try {
    return build_profile(ranges, false);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
  }
  for (auto& [name, range] : ranges) range = range.opt;
  return build_profile(ranges, false);
}

PlanStore::Handle PlanStore::build_after(const Entry& previous, const Bindings& sizes, bool is_kept) {
  const size_t stage = previous.stage + 1;
  const PlanOptions options = options_for(previous.profile_ranges, stage, sizes);
  StagePlan built = plan_stage(stages_, stage, sizes, machine_.backends(), options, workshop_->reporter);
  Ranges ranges;
  for (const SizeSymbol& range : built.ranges) ranges[range.name] = {range.min, range.opt, range.max};
  return add({previous.profile, stage, std::move(ranges), std::make_shared<const Plan>(std::move(built.plan))},
             previous.profile_ranges, is_kept);
}

/// One plan serves all small counts, and so most requests to a detector. Other sizes cannot be guessed.
void PlanStore::build_ahead(Handle last) {
  // Kernels that are tuned for this many boxes or frames do well enough for a few, and for some hundreds.
  constexpr int64_t kTypicalCount = 64;
  Bindings sizes;
  for (const auto& [name, range] : last->ranges) sizes[name] = range.opt;
  while (last->stage + 1 < stages_.size()) {
    const auto leave_for_requests = [&](const ops::DataSize& size) {
      workshop_->reporter.notice(
          text("{} reads a size from data; what follows is built when a request shows it", size.origin));
    };
    for (const ops::DataSize& size : stages_[last->stage].sizes) {
      if (!size.bound) return leave_for_requests(size);
      sizes[size.symbol->name] = std::clamp<int64_t>(evaluate(*size.bound, sizes), 0, kTypicalCount);
    }
    try {
      last = build_after(*last, sizes, true);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput || precedent_) throw;
      return leave_for_requests(stages_[last->stage].sizes.front());  // The network does not take the guess.
    }
  }
}

PlanOptions PlanStore::options_for(const Ranges& profile, size_t stage, const Bindings& sizes) const {
  PlanOptions options{.precision = contents_.recipe.precision,
                      .effort = contents_.recipe.effort,
                      .cache_folder = workshop_->cache_folder,
                      .tactics_from = precedent_for(profile, stage, sizes),
                      .workspace_bytes = contents_.recipe.workspace,
                      .use_libraries = !contents_.recipe.own_kernels,
                      .is_baseline = contents_.recipe.is_baseline,
                      .scales = contents_.recipe.scales,
                      .layer_precisions = contents_.recipe.layer_precisions,
                      .budget = contents_.recipe.budget,
                      .outputs_are_taps = contents_.recipe.outputs_are_taps};
  if (const Plan* ancestor = ancestor_for(profile, stage, sizes)) {
    options.tactics_from = ancestor;
    options.refits = true;
  }
  for (const auto& [name, range] : profile) options.symbols.push_back({name, range.min, range.opt, range.max});
  return options;
}

const Plan* PlanStore::ancestor_for(const Ranges& profile, size_t stage, const Bindings& sizes) const {
  const std::vector<Ranges> profiles = ancestors_.profiles();
  const auto found = std::ranges::find_if(ancestors_.entries, [&](const PlanEntry& entry) {
    return agrees_with(profiles.at(entry.profile), profile) && serves(entry, std::nullopt, stage, sizes);
  });
  return found != ancestors_.entries.end() ? found->plan.get() : nullptr;
}

/// Null also for a later stage's sizes that the other engine never met.
const Plan* PlanStore::precedent_for(const Ranges& profile, size_t stage, const Bindings& sizes) const {
  if (!precedent_) return nullptr;
  const MachinePlans* plans = machine_.best_fit(precedent_->cache);
  require(plans != nullptr,
          "the engine named by --tactics-from has no plan that this release made for {}; build without that option",
          describe(machine_.info()));
  // A size that was fixed in one engine may be a symbol in the other. The builder has the last word on the fit.
  const std::vector<Ranges>& profiles = precedent_->recipe.profiles;
  const auto twin = std::ranges::find_if(profiles, [&](const Ranges& other) { return agrees_with(other, profile); });
  require(twin != profiles.end(),
          "the engine named by --tactics-from has no profile for {}; give the sizes that it was built with",
          describe(profile));
  const auto found = std::ranges::find_if(
      plans->entries, [&](const PlanEntry& entry) { return serves(entry, twin - profiles.begin(), stage, sizes); });
  return found != plans->entries.end() ? found->plan.get() : nullptr;
}

MachinePlans PlanStore::plans() const {
  const std::scoped_lock lock(mutex_);
  MachinePlans plans;
  std::map<size_t, size_t> positions;
  for (const Slot& slot : slots_) {
    if (slot.entry->stage == 0) positions.emplace(slot.entry->profile, positions.size());
    if (const auto position = positions.find(slot.entry->profile); position != positions.end())
      plans.entries.emplace_back(*slot.entry).profile = position->second;
  }
  return plans;
}

std::vector<Ranges> PlanStore::profiles() const {
  std::vector<Ranges> profiles = plans().profiles();
  for (const Open& open : open_)
    if (!open.has_default) profiles.push_back(open.accepted);
  return profiles;
}

PlanStore::Handle PlanStore::find(std::optional<size_t> profile, size_t stage, const Bindings& sizes) const {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(slots_, [&](const Slot& slot) { return serves(*slot.entry, profile, stage, sizes); });
  if (found == slots_.end()) return nullptr;
  found->last_use = ++clock_;
  return found->entry;
}

const PlanStore::Open& PlanStore::find_open(const Bindings& sizes) const {
  const auto found = std::ranges::find_if(open_, [&](const Open& open) { return holds(open.accepted, sizes); });
  if (found == open_.end()) Signature(network().graph).refuse_outside(sizes, profiles());
  return *found;
}

void PlanStore::check(const Bindings& sizes) const {
  if (find(std::nullopt, 0, sizes) == nullptr) find_open(sizes);
}

void PlanStore::check_conditions(const Bindings& sizes) const {
  if (const Handle entry = find(std::nullopt, 0, sizes))
    for (const SizeCondition& condition : entry->plan->conditions)
      if (is_known(condition.holds, sizes)) condition.check(sizes);
}

PlanStore::Handle PlanStore::first_plan_for(const Bindings& sizes) {
  if (Handle entry = find(std::nullopt, 0, sizes)) return entry;
  const Open& open = find_open(sizes);
  const std::scoped_lock lock(workshop_->building);
  if (Handle entry = find(std::nullopt, 0, sizes)) return entry;  // Another thread built it meanwhile.

  const Ranges ranges = complete(network().graph, open.given, [&](const std::string& name) { return sizes.at(name); });
  if (open.follows_requests) return build_around(ranges, sizes);
  if (!network().is_deferred())
    workshop_->reporter.notice(
        text("building for this request's sizes ({}); declare a range to build only once", describe(ranges)));
  return build_profile(ranges, false);
}

PlanStore::Handle PlanStore::plan_after(const Entry& previous, const Bindings& sizes) {
  if (Handle entry = find(previous.profile, previous.stage + 1, sizes)) return entry;
  const std::scoped_lock lock(workshop_->building);
  if (Handle entry = find(previous.profile, previous.stage + 1, sizes)) return entry;
  workshop_->reporter.debug(text("building what follows {}", stages_[previous.stage].sizes.front().origin));
  return build_after(previous, sizes, false);
}

std::vector<std::shared_ptr<const Plan>> PlanStore::plans_of(size_t profile) const {
  const EngineContents contents = snapshot();
  if (const size_t count = contents.recipe.profiles.size(); profile >= count)
    fail(ErrorKind::Usage, "there is no profile {}; the engine's last is {}", profile, count - 1);
  return contents.cache.front().first_of(profile);
}

EngineContents PlanStore::snapshot() const {
  EngineContents contents{.network = contents_.network, .recipe = contents_.recipe, .cache = {plans()}};
  const std::vector<Ranges>& profiles = contents.recipe.profiles = contents.cache.front().profiles();

  for (const Open& open : open_) {
    if (std::ranges::any_of(profiles, [&](const Ranges& ranges) { return agrees_with(ranges, open.given); })) continue;
    const std::vector<std::string> unset = unset_sizes(network().graph, open.given).symbols;
    fail(ErrorKind::Usage,
         "the model leaves {} free, and nothing sets {}; add --shape INPUT=SIZES, or --dim '{}=N' (or MIN,OPT,MAX) for "
         "each",
         name_all(unset), unset.size() == 1 ? "it" : "them", unset.back());
  }

  if (profiles == contents_.recipe.profiles)
    contents.cache.insert(contents.cache.end(), contents_.cache.begin(), contents_.cache.end());
  return contents;
}

}  // namespace eaves::api
