// eaves::build: from a model, or from an engine's lasting part.
#include <algorithm>

#include "api/calibration/precision.h"
#include "api/engine_state.h"
#include "api/guard.h"
#include "api/import.h"
#include "api/lean.h"
#include "api/profiles.h"
#include "api/sketch.h"
#include "api/source.h"
#include "api/storage.h"
#include "backends/cuda/cuda_backend.h"

namespace eaves {
namespace api {
namespace {

enum class Purpose { Engine, Sketch };

Machine machine_for(const BuildOptions& options, Purpose purpose, const Reporter& reporter) {
  using Kind = DeviceChoice::Kind;
  const DeviceChoice choice = DeviceChoice::parse(options.device);
  if (options.target.empty()) return Machine::open(choice, reporter);
  if (choice.kind == Kind::Cpu || choice.kind == Kind::Reference)
    fail(ErrorKind::Usage, "the target {} is a GPU, but the device is '{}'; drop one of the two", options.target,
         options.device);
  return purpose == Purpose::Sketch ? sketching_machine(options.target)
                                    : Machine::of(cuda::backend_for_target(options.target));
}

Recipe recipe_of(const BuildOptions& options, const Machine& machine) {
  return {.backend = machine.info().backend,
          .target = options.target,
          .precision = options.precision,
          .effort = options.effort,
          .outputs = options.outputs,
          .metadata = options.metadata,
          .workspace = options.workspace,
          .own_kernels = options.own_kernels,
          .scales = options.scales,
          .layer_precisions = options.layer_precisions,
          .signature = options.signature,
          .tags = options.tags,
          .io_types = options.io_types,
          .channels_first = options.channels_first,
          .lean = options.lean};
}

/// The processor calibrates for a described target.
Study study_of(std::shared_ptr<const Network> network, std::span<const Ranges> profiles, const Machine& machine,
               const BuildOptions& options, const Reporter& reporter) {
  const bool needs_another = machine.is_described() && options.samples;
  return {std::move(network), profiles, needs_another ? Machine::open({DeviceChoice::Kind::Cpu}, reporter) : machine,
          options};
}

std::unique_ptr<PlanStore> plan_profiles(EngineContents contents, std::span<const Ranges> profiles, Machine machine,
                                         const BuildOptions& options) {
  auto store = std::make_unique<PlanStore>(std::move(contents), std::move(machine), options);
  if (options.lean) check_can_be_lean(*store);
  if (!options.tactics_from.empty()) store->repeat_choices_of(Source(options.tactics_from).read_engine());
  for (const Ranges& given : profiles) store->declare(given);
  return store;
}

Engine build_model(Source source, const BuildOptions& options, Purpose purpose, const Reporter& reporter) {
  source.detach();
  onnx::Files files;
  Model model = source.read_model(options, &files);
  if (changes_storage(options)) files.clear();  // A graph that is lowered later would lack the conversions.
  const Machine machine = machine_for(options, purpose, reporter);
  const ImportedModel imported = import_model(std::move(model), options, reporter, files);

  // Where requests choose the sizes, they may also tell apart axes that the model gives one name.
  const auto is_open = [&](const Ranges& given) {
    return !unset_sizes(imported.network->graph, given).symbols.empty();
  };
  const auto finish = [&](const Recipe& recipe) {
    auto store = plan_profiles({.network = imported.network, .recipe = recipe}, imported.profiles, machine, options);
    auto variants = variants_of(*store, options.outputs, {});
    if (!variants && !files.empty() && options.input_formats.empty() && std::ranges::any_of(imported.profiles, is_open))
      variants = std::make_unique<Variants>(*store, files, options.outputs);
    return Engine::State::make(std::move(store), std::move(variants), options);
  };
  return build_in_precision(study_of(imported.network, imported.profiles, machine, options, reporter),
                            recipe_of(options, machine), finish);
}

/// An option that shaped the engine's graph may be left at its default, or be given as it was.
template <class Option>
void keep_settled(Option& given, const Option& settled, std::string_view what) {
  if (given != Option() && given != settled)
    fail(ErrorKind::Usage, "an engine's {} are settled; to choose others, build from its model", what);
  given = settled;
}

/// Options that are left at their defaults keep the engine's values, except for those that concern this build alone.
BuildOptions inherit(BuildOptions options, const EngineContents& engine) {
  const Recipe& recipe = engine.recipe;
  const Network& network = *engine.network;
  keep_settled(options.outputs, recipe.outputs, "outputs");
  keep_settled(options.signature, recipe.signature, "signature and tags");
  keep_settled(options.tags, recipe.tags, "signature and tags");
  keep_settled(options.io_types, recipe.io_types, "types and layouts");
  keep_settled(options.channels_first, recipe.channels_first, "types and layouts");
  keep_settled(options.input_formats, network.input_formats, "input formats");
  if (!network.input_formats.empty()) keep_settled(options.pictures, network.pictures, "input formats");
  if (options.precision == Precision::Auto && !options.max_error) options.precision = recipe.precision;
  if (options.layer_precisions.empty()) options.layer_precisions = recipe.layer_precisions;
  if (options.workspace == kDefaultWorkspace) options.workspace = recipe.workspace;
  options.own_kernels |= recipe.own_kernels;
  options.metadata.insert(recipe.metadata.begin(), recipe.metadata.end());
  if (options.profiles.empty())
    for (const Ranges& ranges : recipe.profiles) options.profiles.push_back(profile_of(*engine.network, ranges));
  return options;
}

Engine build_engine(const Source& source, const BuildOptions& given, Purpose purpose, const Reporter& reporter) {
  EngineContents contents = source.read_engine();
  require_graph(*contents.network, "planned again");
  const BuildOptions options = inherit(given, contents);
  if (options.target.empty()) DeviceChoice::parse(options.device).check_for(contents);
  const Machine machine = machine_for(options, purpose, reporter);
  std::vector<Ranges> profiles;
  for (const Profile& profile : options.profiles)
    profiles.push_back(resolve(profile, declarations_of(*contents.network)));

  Recipe recipe = recipe_of(options, machine);
  recipe.profiles = profiles;
  const Recipe& old = contents.recipe;
  if (recipe.scales == nullptr) recipe.scales = old.scales;
  const bool keeps_precision = !options.samples && recipe.scales == old.scales && recipe.precision == old.precision &&
                               recipe.layer_precisions == old.layer_precisions;
  if (keeps_precision) recipe.budget = old.budget;
  if (old.budget && !keeps_precision && !options.max_error)
    reporter.warn("the engine's error budget no longer holds, because the precision changes; give --max-error again");

  std::erase_if(contents.cache, [&](const MachinePlans& plans) { return machine.supersedes(plans); });
  if (!contents.cache.empty() && (!keeps_precision || profiles != old.profiles)) {
    reporter.notice("the plans for other machines are dropped, because the precision or the profiles change");
    contents.cache.clear();
  }
  auto stored = std::move(contents.variant_cache);
  std::erase_if(stored, [&](const auto& plans) { return contents.cache.empty() || machine.fits(plans.second); });
  const auto finish = [&](const Recipe& settled) {
    auto store = plan_profiles({contents.network, settled, contents.cache}, profiles, machine, options);
    auto variants = variants_of(*store, options.outputs, stored);
    return Engine::State::make(std::move(store), std::move(variants), options);
  };
  return build_in_precision(study_of(contents.network, profiles, machine, options, reporter), recipe, finish);
}

template <class Origin>
Scales calibrate_from(Origin&& origin, BuildOptions options) {
  return guarded(options.threads, [&] {
    const Reporter reporter(options.log);
    const Source source(std::forward<Origin>(origin));
    require(!source.is_engine(), "this is an engine; calibrate its model, or build it again with samples");
    options.scales = nullptr;
    options.max_error.reset();
    onnx::Files files;
    Model model = source.read_model(options, &files);
    const ImportedModel imported = import_model(std::move(model), options, reporter, files);
    return scales_of(study_of(imported.network, imported.profiles, machine_for(options, Purpose::Sketch, reporter),
                              options, reporter));
  });
}

template <class Origin>
Engine build_from(Origin&& origin, const BuildOptions& options, Purpose purpose = Purpose::Engine) {
  return guarded(options.threads, [&] {
    if (options.effort < 0 || options.effort > 3)
      fail(ErrorKind::Usage, "the effort is {}; give one from 0 to 3", options.effort);
    if (options.workspace < 0) fail(ErrorKind::Usage, "the workspace is {} bytes; give 0 or more", options.workspace);
    const Reporter reporter(options.log);
    Source source(std::forward<Origin>(origin));
    return source.is_engine() ? build_engine(source, options, purpose, reporter)
                              : build_model(std::move(source), options, purpose, reporter);
  });
}

}  // namespace

Engine sketch(const std::string& path, BuildOptions options) {
  options.cache = "none";
  return build_from(path, options, Purpose::Sketch);
}

}  // namespace api

Scales calibrate(const std::string& path, const BuildOptions& options) { return api::calibrate_from(path, options); }

Scales calibrate(std::vector<std::byte> bytes, const BuildOptions& options) {
  return api::calibrate_from(std::move(bytes), options);
}

Engine build(const std::string& path, const BuildOptions& options) { return api::build_from(path, options); }

Engine build(std::vector<std::byte> bytes, const BuildOptions& options) {
  return api::build_from(std::move(bytes), options);
}

}  // namespace eaves
