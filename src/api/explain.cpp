// Engine::explain and eaves::estimate: gathering what src/explain needs to know.
#include <cmath>
#include <set>

#include "api/compare.h"
#include "api/engine_state.h"
#include "api/guard.h"
#include "api/lean.h"
#include "api/limits.h"
#include "api/measure.h"
#include "api/profiles.h"
#include "api/route.h"
#include "api/sketch.h"
#include "base/random_tensor.h"

namespace eaves {
namespace api {
namespace {

/// The shape of an input that is left out: the optimal one, but for named sizes that the given inputs have.
Dims shape_beside(const NamedTensors& given, const TensorInfo& input, std::span<const TensorInfo> inputs) {
  std::map<std::string, int64_t> named;
  for (const TensorInfo& other : inputs) {
    if (!given.contains(other.name)) continue;
    const Dims& shape = given.at(other.name).shape();
    for (size_t axis = 0; axis < std::min(shape.size(), other.dim_names.size()); ++axis)
      if (!other.dim_names[axis].empty()) named[other.dim_names[axis]] = shape[axis];
  }
  Dims shape;
  for (const SizeRange& size : input.shape) {
    const auto twin = shape.size() < input.dim_names.size() ? named.find(input.dim_names[shape.size()]) : named.end();
    shape.push_back(twin != named.end() ? twin->second : size.opt);
  }
  return shape;
}

/// One request, on the engine and on its baseline.
class Inquiry {
 public:
  Inquiry(const Engine::State& engine, const NamedTensors& given, const ExplainOptions& options)
      : engine_(engine), options_(options), reporter_(options.log, options.progress) {
    const Network& network = engine.store->network();
    require_graph(network, "explained");
    // A deferred model's inputs may be optional, so none is added to those that were given.
    const NamedTensors inputs = network.is_deferred() && !given.empty() ? given : with_missing_generated(given);
    route_ = route_of(*engine.store, engine.variants.get(), inputs, new_nonce());
  }

  Explanation run() {
    if (options_.errors && is_described())
      fail(ErrorKind::Usage,
           "errors are measured by running, which a described target cannot; drop --errors or --target");
    const Limits limits = limits_of(engine_.store->machine(), engine_.options, reporter_);
    explain::Subject subject = subject_of(store(), limits);
    if (options_.baseline) {
      const std::unique_ptr<PlanStore> unfused = plan_baseline();
      subject.baseline = explain::as_baseline(subject_of(*unfused, limits), reporter_);
    }
    Explanation explanation = explain::explain(subject);
    if (options_.errors) add_errors(explanation);
    return explanation;
  }

 private:
  bool is_described() const { return engine_.store->machine().is_described(); }
  PlanStore& store() const { return *route_.store; }

  /// A step's result is the last tensor that its nodes compute.
  void add_errors(Explanation& explanation) const {
    const CompareOptions all{.tolerance = HUGE_VAL, .all = true, .log = options_.log, .progress = options_.progress};
    for (const TensorComparison& tensor : compare_on(route_, engine_.options, all).tensors)
      for (ExplainedStep& step : explanation.steps)
        if (std::ranges::count(step.source_nodes, tensor.node) > 0) step.error = tensor.error;
  }

  NamedTensors with_missing_generated(const NamedTensors& given) {
    if (given.empty() && !engine_.store->network().is_deferred())
      engine_.store->plans_of(0);  // Refuses sizes that nothing sets.
    NamedTensors all = given;
    for (const TensorInfo& input : engine_.inputs) {
      if (given.contains(input.name)) continue;
      all.emplace(input.name, random_tensor(input.dtype, shape_beside(given, input, engine_.inputs), all.size() + 1));
      generated_.insert(input.name);
    }
    return all;
  }

  explain::Subject subject_of(PlanStore& plans, const Limits& limits) const {
    explain::Subject subject{.network = &plans.network(),
                             .options = engine_.options,
                             .source = options_.source,
                             .source_is_engine = options_.source_is_engine,
                             .sample_flags = options_.sample_flags,
                             .device = plans.machine().device(),
                             .limits = limits,
                             .sizes = route_.sizes,
                             .questions = route_.questions};
    for (const Value* input : plans.network().graph.inputs())
      subject.inputs.push_back({input->name, input->dtype(), route_.inputs.at(input->name).shape(),
                                generated_.contains(input->name) && !is_described()});

    PlanStore::Handle entry = plans.first_plan_for(route_.sizes);
    if (is_described()) {
      const MachinePlans all = plans.plans();
      subject.stages = all.first_of(std::ranges::find(all.entries, entry->plan, &PlanEntry::plan)->profile);
      subject.is_whole = subject.stages.size() == plans.stages().size();
      return subject;
    }
    subject.measurement = measure(plans, route_.inputs, reporter_);
    subject.sizes = subject.measurement->sizes;
    subject.stages = {entry->plan};
    while (subject.stages.size() < plans.stages().size()) {
      entry = plans.plan_after(*entry, subject.sizes);
      subject.stages.push_back(entry->plan);
    }
    return subject;
  }

  std::unique_ptr<PlanStore> plan_baseline() const {
    EngineContents contents = store().bare_contents();
    contents.recipe.is_baseline = true;
    // Its notices repeat the engine's. But a kernel that was dropped may make it unfairly slow.
    const auto pass_on_warnings = [this](LogLevel level, std::string_view message) {
      if (level == LogLevel::Warning) reporter_.warn(text("in the baseline: {}", message));
    };
    const CommonOptions common{.cache = is_described() ? "none" : engine_.options.cache,
                               .log = pass_on_warnings,
                               .progress = options_.progress};
    auto unfused = std::make_unique<PlanStore>(
        std::move(contents), is_described() ? sketching_machine(engine_.options.target) : store().machine(), common);
    unfused->declare({route_.sizes.begin(), route_.sizes.end()});
    return unfused;
  }

  const Engine::State& engine_;
  const ExplainOptions& options_;
  Reporter reporter_;
  std::set<std::string> generated_;
  Route route_;
};

}  // namespace
}  // namespace api

Explanation Engine::explain(const NamedTensors& inputs) const { return explain(inputs, {}); }

Explanation Engine::explain(const NamedTensors& inputs, const ExplainOptions& options) const {
  return api::guarded(state_->options.threads, [&] { return api::Inquiry(*state_, inputs, options).run(); });
}

Explanation estimate(const std::string& path, const BuildOptions& build, const ExplainOptions& options) {
  if (build.target.empty())
    fail(ErrorKind::Usage,
         "an estimate is for a described GPU; set the target, or build an engine and ask it to explain");
  return api::sketch(path, build).explain({}, options);
}

}  // namespace eaves
