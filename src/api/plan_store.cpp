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

}  // namespace

PlanStore::PlanStore(EngineContents contents, Machine machine, const CommonOptions& options)
    : contents_(std::move(contents)),
      stages_(split_into_stages(network().graph)),
      machine_(std::move(machine)),
      cache_folder_(cache_folder(options.cache)),
      reporter_(options.log, options.progress) {}

void PlanStore::adopt(Ranges ranges, std::shared_ptr<const Plan> plan) {
  auto loaded = machine_.is_described() ? nullptr : std::make_shared<const LoadedPlan>(plan, machine_.devices());
  const std::scoped_lock lock(mutex_);
  built_.push_back({std::move(ranges), std::move(plan), std::move(loaded)});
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
  build(complete(graph, given, [](const std::string&) { return SizeRange(1); }));
}

PlanOptions PlanStore::options_for(const Ranges& ranges) const {
  PlanOptions options{
      .precision = contents_.recipe.precision, .effort = contents_.recipe.effort, .cache_folder = cache_folder_};
  for (const auto& [name, range] : ranges) options.symbols.push_back({name, range.min, range.opt, range.max});
  return options;
}

void PlanStore::build(const Ranges& ranges) {
  PlanOptions options = options_for(ranges);
  options.tactics_from = precedent_for(ranges);
  adopt(ranges,
        std::make_shared<const Plan>(build_plan(stages_.front().graph, machine_.backends(), options, reporter_)));
}

const Plan* PlanStore::precedent_for(const Ranges& ranges) const {
  if (!precedent_) return nullptr;
  const MachinePlans* plans = machine_.best_fit(precedent_->cache);
  require(plans != nullptr,
          "the engine named by --tactics-from has no plan that this release made for {}; build without that option",
          describe(machine_.info()));
  // A size that was fixed in one engine may be a symbol in the other. The builder has the last word on the fit.
  const std::vector<Ranges>& profiles = precedent_->recipe.profiles;
  const auto twin = std::ranges::find_if(profiles, [&](const Ranges& other) { return agrees_with(other, ranges); });
  require(twin != profiles.end(),
          "the engine named by --tactics-from has no profile for {}; give the sizes that it was built with",
          describe(ranges));
  return plans->plans[twin - profiles.begin()].get();
}

std::vector<Ranges> PlanStore::profiles() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Ranges> profiles;
  for (const Built& built : built_) profiles.push_back(built.ranges);
  for (const Open& open : open_)
    if (!open.has_default) profiles.push_back(open.accepted);
  return profiles;
}

std::shared_ptr<const LoadedPlan> PlanStore::find_built(const Bindings& sizes) const {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(built_, [&](const Built& built) { return holds(built.ranges, sizes); });
  return found != built_.end() ? found->loaded : nullptr;
}

const PlanStore::Open& PlanStore::find_open(const Bindings& sizes) const {
  const auto found = std::ranges::find_if(open_, [&](const Open& open) { return holds(open.accepted, sizes); });
  if (found == open_.end()) Signature(network().graph).refuse_outside(sizes, profiles());
  return *found;
}

void PlanStore::check(const Bindings& sizes) const {
  if (find_built(sizes) == nullptr) find_open(sizes);
}

std::shared_ptr<const LoadedPlan> PlanStore::plan_for(const Bindings& sizes) {
  if (auto plan = find_built(sizes)) return plan;
  const Open& open = find_open(sizes);
  const std::scoped_lock lock(building_);
  if (auto plan = find_built(sizes)) return plan;  // Another thread built it meanwhile.

  const Ranges ranges = complete(network().graph, open.given, [&](const std::string& name) { return sizes.at(name); });
  reporter_.notice(
      text("building for this request's sizes ({}); declare a range to build only once", describe(ranges)));
  build(ranges);
  return find_built(sizes);
}

std::shared_ptr<const LoadedPlan> PlanStore::find_later(const Plan& first, size_t stage, const Bindings& sizes) const {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(later_, [&](const Later& later) {
    return later.first == &first && later.stage == stage && later.plan->serves(sizes);
  });
  return found != later_.end() ? found->loaded : nullptr;
}

Ranges PlanStore::ranges_of(const Plan& first) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::find(built_, &first, [](const Built& built) { return built.plan.get(); })->ranges;
}

std::shared_ptr<const LoadedPlan> PlanStore::later_plan_for(const Plan& first, size_t stage, const Bindings& sizes) {
  if (auto plan = find_later(first, stage, sizes)) return plan;
  const std::scoped_lock building(building_);
  if (auto plan = find_later(first, stage, sizes)) return plan;

  reporter_.debug(text("building what follows {}", stages_[stage - 1].sizes.front().origin));
  const auto plan = std::make_shared<const StagePlan>(
      plan_stage(stages_, stage, sizes, machine_.backends(), options_for(ranges_of(first)), reporter_));
  auto loaded = std::make_shared<const LoadedPlan>(std::shared_ptr<const Plan>(plan, &plan->plan), machine_.devices());
  const std::scoped_lock lock(mutex_);
  return later_.emplace_back(Later{&first, stage, plan, std::move(loaded)}).loaded;
}

std::vector<std::shared_ptr<const Plan>> PlanStore::plans_of(size_t profile) const {
  const MachinePlans own = snapshot().cache.front();
  if (profile >= own.plans.size())
    fail(ErrorKind::Usage, "there is no profile {}; the engine's last is {}", profile, own.plans.size() - 1);
  std::vector plans = {own.plans[profile]};
  const std::scoped_lock lock(mutex_);
  for (const Later& later : later_)
    if (later.first == plans.front().get() && later.stage == plans.size())
      plans.emplace_back(later.plan, &later.plan->plan);
  return plans;
}

EngineContents PlanStore::snapshot() const {
  EngineContents contents{.network = contents_.network, .recipe = contents_.recipe, .cache = {MachinePlans()}};
  contents.recipe.profiles.clear();
  const std::scoped_lock lock(mutex_);
  for (const Built& built : built_) {
    contents.recipe.profiles.push_back(built.ranges);
    contents.cache.front().plans.push_back(built.plan);
  }

  for (const Open& open : open_) {
    if (std::ranges::any_of(built_, [&](const Built& built) { return agrees_with(built.ranges, open.given); }))
      continue;
    const std::vector<std::string> unset = unset_sizes(network().graph, open.given).symbols;
    fail(ErrorKind::Usage,
         "the model leaves {} free, and nothing sets {}; add --shape INPUT=SIZES, or --dim '{}=N' (or MIN,OPT,MAX) for "
         "each",
         name_all(unset), unset.size() == 1 ? "it" : "them", unset.back());
  }

  if (contents.recipe.profiles == contents_.recipe.profiles)
    contents.cache.insert(contents.cache.end(), contents_.cache.begin(), contents_.cache.end());
  return contents;
}

}  // namespace eaves::api
