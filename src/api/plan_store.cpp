#include "api/plan_store.h"

#include <algorithm>

#include "api/profiles.h"
#include "base/fail.h"
#include "runtime/signature.h"

namespace eaves::api {
namespace {

/// Such as "'height' and 'width'".
std::string name_all(const std::vector<std::string>& symbols) { return text("'{}'", join(symbols, "' and '")); }

bool agrees_with(const Ranges& complete, const Ranges& given) {
  return std::ranges::all_of(
      given, [&](const auto& set) { return !complete.contains(set.first) || complete.at(set.first) == set.second; });
}

bool serves(const PlanEntry& entry, std::optional<size_t> profile, size_t stage, const Bindings& sizes) {
  return entry.profile == profile.value_or(entry.profile) && entry.stage == stage && holds(entry.ranges, sizes);
}

}  // namespace

PlanStore::PlanStore(EngineContents contents, Machine machine, const CommonOptions& options)
    : contents_(std::move(contents)),
      stages_(split_into_stages(network().graph)),
      machine_(std::move(machine)),
      cache_folder_(cache_folder(options.cache)),
      reporter_(options.log, options.progress) {}

void PlanStore::adopt(const MachinePlans& stored) {
  for (const PlanEntry& entry : stored.entries) add(entry);
}

void PlanStore::declare(const Ranges& given) {
  const Graph& graph = network().graph;
  const UnsetSizes unset = unset_sizes(graph, given);
  if (!unset.symbols.empty()) {
    open_.push_back({given, complete(graph, given, [](const std::string&) { return kAnySize; }), unset.are_batches});
    if (!unset.are_batches) return;
    reporter_.notice(text("nothing sets the free batch size {}, so it is 1; choose another with --shape or --dim",
                          name_all(unset.symbols)));
  }
  build_ahead(build_profile(complete(graph, given, [](const std::string&) { return SizeRange(1); })));
}

const PlanStore::Entry& PlanStore::add(const PlanEntry& entry) {
  auto loaded = machine_.is_described()
                    ? nullptr
                    : std::make_shared<const LoadedPlan>(entry.plan, machine_.devices(), &constants_);
  const std::scoped_lock lock(mutex_);
  return entries_.emplace_back(Entry{entry, std::move(loaded)});
}

const PlanStore::Entry& PlanStore::build_profile(const Ranges& ranges) {
  Plan plan = build_plan(stages_.front().graph, machine_.backends(), options_for(ranges, 0, {}), reporter_);
  return add({built_profiles().size(), 0, ranges, std::make_shared<const Plan>(std::move(plan))});
}

const PlanStore::Entry& PlanStore::build_after(const Entry& previous, const Bindings& sizes) {
  const size_t stage = previous.stage + 1;
  const PlanOptions options = options_for(built_profiles()[previous.profile], stage, sizes);
  StagePlan built = plan_stage(stages_, stage, sizes, machine_.backends(), options, reporter_);
  Ranges ranges;
  for (const SizeSymbol& range : built.ranges) ranges[range.name] = {range.min, range.opt, range.max};
  return add({previous.profile, stage, std::move(ranges), std::make_shared<const Plan>(std::move(built.plan))});
}

/// A plan for a count of 1 serves all small counts, and so most requests to a detector. Other sizes cannot be guessed.
void PlanStore::build_ahead(const Entry& first) {
  Bindings sizes;
  for (const auto& [name, range] : first.ranges) sizes[name] = range.opt;
  for (const Entry* last = &first; last->stage + 1 < stages_.size();) {
    const auto leave_for_requests = [&](const ops::DataSize& size) {
      reporter_.notice(text("{} reads a size from data; what follows is built when a request shows it", size.origin));
    };
    for (const ops::DataSize& size : stages_[last->stage].sizes) {
      if (!size.bound) return leave_for_requests(size);
      sizes[size.symbol->name] = std::clamp<int64_t>(evaluate(*size.bound, sizes), 0, 1);
    }
    try {
      last = &build_after(*last, sizes);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput || precedent_) throw;
      return leave_for_requests(stages_[last->stage].sizes.front());  // The network does not take the guess.
    }
  }
}

PlanOptions PlanStore::options_for(const Ranges& profile, size_t stage, const Bindings& sizes) const {
  // A CPU gains nothing from narrower floats.
  PlanOptions options{.precision = machine_.info().backend == "cpu" ? Precision::Fp32 : contents_.recipe.precision,
                      .effort = contents_.recipe.effort,
                      .cache_folder = cache_folder_,
                      .tactics_from = precedent_for(profile, stage, sizes),
                      .is_baseline = contents_.recipe.is_baseline};
  for (const auto& [name, range] : profile) options.symbols.push_back({name, range.min, range.opt, range.max});
  return options;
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

std::vector<Ranges> PlanStore::built_profiles() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Ranges> profiles;
  for (const Entry& entry : entries_)
    if (entry.stage == 0) profiles.push_back(entry.ranges);
  return profiles;
}

std::vector<Ranges> PlanStore::profiles() const {
  std::vector<Ranges> profiles = built_profiles();
  for (const Open& open : open_)
    if (!open.has_default) profiles.push_back(open.accepted);
  return profiles;
}

const PlanStore::Entry* PlanStore::find(std::optional<size_t> profile, size_t stage, const Bindings& sizes) const {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return serves(entry, profile, stage, sizes); });
  return found != entries_.end() ? &*found : nullptr;
}

const PlanStore::Open& PlanStore::find_open(const Bindings& sizes) const {
  const auto found = std::ranges::find_if(open_, [&](const Open& open) { return holds(open.accepted, sizes); });
  if (found == open_.end()) Signature(network().graph).refuse_outside(sizes, profiles());
  return *found;
}

void PlanStore::check(const Bindings& sizes) const {
  if (find(std::nullopt, 0, sizes) == nullptr) find_open(sizes);
}

const PlanStore::Entry& PlanStore::first_plan_for(const Bindings& sizes) {
  if (const Entry* entry = find(std::nullopt, 0, sizes)) return *entry;
  const Open& open = find_open(sizes);
  const std::scoped_lock lock(building_);
  if (const Entry* entry = find(std::nullopt, 0, sizes)) return *entry;  // Another thread built it meanwhile.

  const Ranges ranges = complete(network().graph, open.given, [&](const std::string& name) { return sizes.at(name); });
  reporter_.notice(
      text("building for this request's sizes ({}); declare a range to build only once", describe(ranges)));
  return build_profile(ranges);
}

const PlanStore::Entry& PlanStore::plan_after(const Entry& previous, const Bindings& sizes) {
  if (const Entry* entry = find(previous.profile, previous.stage + 1, sizes)) return *entry;
  const std::scoped_lock lock(building_);
  if (const Entry* entry = find(previous.profile, previous.stage + 1, sizes)) return *entry;
  reporter_.debug(text("building what follows {}", stages_[previous.stage].sizes.front().origin));
  return build_after(previous, sizes);
}

std::vector<std::shared_ptr<const Plan>> PlanStore::plans_of(size_t profile) const {
  const EngineContents contents = snapshot();
  if (const size_t count = contents.recipe.profiles.size(); profile >= count)
    fail(ErrorKind::Usage, "there is no profile {}; the engine's last is {}", profile, count - 1);
  std::vector<std::shared_ptr<const Plan>> plans;
  for (const PlanEntry& entry : contents.cache.front().entries)
    if (entry.profile == profile && entry.stage == plans.size()) plans.push_back(entry.plan);
  return plans;
}

EngineContents PlanStore::snapshot() const {
  EngineContents contents{.network = contents_.network, .recipe = contents_.recipe};
  {
    const std::scoped_lock lock(mutex_);
    contents.cache.push_back({{entries_.begin(), entries_.end()}});
  }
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
