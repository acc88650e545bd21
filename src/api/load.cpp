// eaves::load and eaves::peek.
#include "api/describe.h"
#include "api/engine_state.h"
#include "api/frames.h"
#include "api/guard.h"
#include "api/lean.h"
#include "api/profiles.h"
#include "api/source.h"
#include "ops/custom.h"

namespace eaves {
namespace api {
namespace {

BuildOptions options_of(const EngineContents& engine, const LoadOptions& common) {
  BuildOptions options;
  static_cast<CommonOptions&>(options) = common;
  options.precision = engine.recipe.precision;
  options.outputs = engine.recipe.outputs;
  options.input_formats = engine.network->input_formats;
  options.pictures = engine.network->pictures;
  options.effort = engine.recipe.effort;
  options.target = engine.recipe.target;
  options.metadata = engine.recipe.metadata;
  options.workspace = engine.recipe.workspace;
  options.own_kernels = engine.recipe.own_kernels;
  options.signature = engine.recipe.signature;
  options.tags = engine.recipe.tags;
  options.io_types = engine.recipe.io_types;
  options.channels_first = engine.recipe.channels_first;
  options.lean = engine.recipe.lean;
  for (const Ranges& ranges : engine.recipe.profiles) options.profiles.push_back(profile_of(*engine.network, ranges));
  return options;
}

std::string why_none_fits(const EngineContents& engine, const Machine& machine) {
  for (const MachinePlans& plans : engine.cache)
    if (const std::optional<std::string> library = machine.missing_library(plans))
      return text("the engine's plan calls {}, which this machine lacks", *library);
  const std::string stored = engine.cache.empty()
                                 ? "its plans are from another release of eaves"
                                 : "it has plans for " + join(engine.cache, " and ", [](const MachinePlans& plans) {
                                     return describe(plans.machine());
                                   });
  return text("the engine has no plan for {} ({})", describe(machine.info()), stored);
}

/// Takes the plans to run out of the cache. Nothing if they are to be built.
std::optional<MachinePlans> take_plans(EngineContents& engine, const Machine& machine, Replan replan,
                                       const Reporter& reporter) {
  if (replan == Replan::Always) {
    require_graph(*engine.network, "planned again");
    if (machine.info().backend == "cuda") ops::check_kernel_sources(engine.network->graph);
    std::erase_if(engine.cache, [&](const MachinePlans& plans) { return machine.supersedes(plans); });
    return std::nullopt;
  }
  const MachinePlans* best = machine.best_fit(engine.cache);
  if (best == nullptr) {
    if (engine.network->left_out)
      fail(ErrorKind::BadInput, "{}, and it is lean: it lacks the graph to make one from; build its model again here",
           why_none_fits(engine, machine));
    if (replan == Replan::Never)
      fail(ErrorKind::BadInput, "{}; allow one to be built with --replan auto, or add one with `eaves build`",
           why_none_fits(engine, machine));
    reporter.notice(text("{}; building one now, which `eaves build` would store", why_none_fits(engine, machine)));
    return std::nullopt;
  }
  if (!best->checked())
    reporter.notice("the engine's kernels were neither timed nor checked on a GPU; `eaves build` here does both");
  MachinePlans plans = *best;
  engine.cache.erase(engine.cache.begin() + (best - engine.cache.data()));
  return plans;
}

Engine load_engine(EngineContents contents, const LoadOptions& options) {
  const Reporter reporter(options.log);
  const DeviceChoice choice = DeviceChoice::parse(options.device);
  choice.check_for(contents);
  Machine machine = Machine::open(choice, reporter);
  const std::optional<MachinePlans> stored = take_plans(contents, machine, options.replan, reporter);

  const std::vector<Ranges> profiles = contents.recipe.profiles;
  BuildOptions built_with = options_of(contents, options);
  auto variant_plans = std::move(contents.variant_cache);
  if (options.replan == Replan::Always) variant_plans.clear();
  auto store = std::make_unique<PlanStore>(std::move(contents), std::move(machine), options);
  if (stored) {
    store->adopt(*stored);
  } else {
    for (const Ranges& ranges : profiles) store->declare(ranges);
  }
  auto variants = variants_of(*store, built_with.outputs, std::move(variant_plans));
  return Engine::State::make(std::move(store), std::move(variants), std::move(built_with));
}

std::vector<TensorInfo> inputs_of(Model model, const BuildOptions& options) {
  const FrameInputs frames(model.graph.inputs, options);
  std::vector<TensorInfo> inputs = describe_inputs(model);
  note_formats(inputs, options.input_formats);
  return inputs;
}

}  // namespace
}  // namespace api

Engine load(const std::string& path, const LoadOptions& options) {
  return api::guarded(options.threads, [&] { return api::load_engine(api::Source(path).read_engine(), options); });
}

Engine load(std::vector<std::byte> bytes, const LoadOptions& options) {
  return api::guarded(options.threads,
                      [&] { return api::load_engine(api::Source(std::move(bytes)).read_engine(), options); });
}

Engine Engine::to(const std::string& device) const {
  LoadOptions there{state_->store->common_options()};
  there.device = device;
  return api::guarded(there.threads, [&] { return api::load_engine(state_->snapshot(), there); });
}

FileInfo peek(const std::string& path, const BuildOptions& options) {
  return api::guarded(0, [&]() -> FileInfo {
    const api::Source source(path);
    if (!source.is_engine()) return {.is_engine = false, .inputs = api::inputs_of(source.read_model(options), options)};
    const EngineContents contents = source.read_engine();
    std::vector<TensorInfo> inputs = api::describe_inputs(*contents.network, contents.recipe.profiles);
    if (contents.network->is_deferred())
      inputs = api::describe_inputs(api::read_needed(contents.network->model_files, contents.recipe.outputs), inputs);
    return {.is_engine = true, .inputs = std::move(inputs)};
  });
}

}  // namespace eaves
