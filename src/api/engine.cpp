// Engine and Context: thin shells around a PlanStore and a Dispatcher.
#include <utility>

#include "api/describe.h"
#include "api/engine_state.h"
#include "api/guard.h"
#include "api/lean.h"
#include "eaves/scales.h"
#include "runtime/file/engine_file.h"

namespace eaves {
namespace {

/// Takes a runner from an engine's pool, and gives it back.
class Lease {
 public:
  explicit Lease(Engine::State& engine) : engine_(engine) {
    const std::scoped_lock lock(engine.pool_mutex);
    if (engine.idle_runners.empty()) engine.idle_runners.emplace_back(*engine.store, engine.variants.get());
    held_.splice(held_.end(), engine.idle_runners, engine.idle_runners.begin());
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    const std::scoped_lock lock(engine_.pool_mutex);
    engine_.idle_runners.splice(engine_.idle_runners.begin(), held_);
  }

  api::Dispatcher* operator->() { return &held_.front(); }

 private:
  Engine::State& engine_;
  std::list<api::Dispatcher> held_;  ///< Splicing cannot fail.
};

/// The memory keeps its device open.
std::shared_ptr<void> allocate_with(const Engine::State& engine, Memory (Device::*allocate)(int64_t), size_t bytes) {
  return api::guarded(engine.options.threads, [&]() -> std::shared_ptr<void> {
    if (!std::in_range<int64_t>(bytes)) fail(ErrorKind::Usage, "no device can allocate {} bytes", bytes);
    const std::shared_ptr<Device>& device = engine.store->machine().first_device();
    const auto owner = std::make_shared<std::pair<std::shared_ptr<Device>, Memory>>(
        device, (*device.*allocate)(std::max<int64_t>(static_cast<int64_t>(bytes), 1)));
    return {owner, owner->second.get()};
  });
}

/// Scales from a TensorRT cache, or from a later release, may name a method that this one lacks.
Calibration calibration_behind(const Scales& scales) {
  try {
    return parse_calibration(scales.method);
  } catch (const Error&) {
    return {};
  }
}

EngineContents contents_to_save(const Engine::State& engine) {
  EngineContents contents = engine.snapshot();
  return contents.recipe.lean ? api::without_lasting_part(std::move(contents), *engine.store) : contents;
}

}  // namespace

Engine::State::State(std::unique_ptr<api::PlanStore> plans, std::unique_ptr<api::Variants> graphs,
                     BuildOptions built_with)
    : store(std::move(plans)),
      variants(std::move(graphs)),
      options(std::move(built_with)),
      inputs(api::describe_inputs(store->network(), store->profiles())),
      outputs(api::describe_outputs(store->network(), store->profiles())),
      metadata(options.metadata) {
  options.log = nullptr;
  options.progress = nullptr;
  options.samples = {};
  const Recipe recipe = store->bare_contents().recipe;
  options.precision = recipe.precision;
  options.scales = recipe.scales;
  if (recipe.scales) options.calibration = calibration_behind(*recipe.scales);
  options.layer_precisions = recipe.layer_precisions;
  options.max_error.reset();  // It means nothing without the samples. budget_of() has it.
  metadata.insert(store->network().model_metadata.begin(), store->network().model_metadata.end());
  if (!store->network().is_deferred()) return;
  inputs = api::describe_inputs(variants->model(), inputs);
  const std::shared_ptr<const api::Variant> example = variants->latest();
  outputs = api::describe_outputs(variants->model(), example ? &example->store->network().graph : nullptr);
}

Engine Engine::State::make(std::unique_ptr<api::PlanStore> plans, std::unique_ptr<api::Variants> graphs,
                           BuildOptions built_with) {
  return Engine(std::make_shared<State>(std::move(plans), std::move(graphs), std::move(built_with)));
}

EngineContents Engine::State::snapshot() const {
  EngineContents contents = store->snapshot();
  if (store->network().is_deferred()) contents.variant_cache = variants->snapshot();
  return contents;
}

Engine::Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}

const std::vector<TensorInfo>& Engine::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Engine::outputs() const { return state_->outputs; }
const std::string& Engine::device() const { return state_->store->machine().device(); }
const std::string& Engine::device_name() const { return state_->store->machine().info().name; }
const BuildOptions& Engine::options() const { return state_->options; }
const std::map<std::string, std::string>& Engine::metadata() const { return state_->metadata; }

PlanInfo Engine::plan(size_t profile) const {
  return api::guarded(options().threads, [&] {
    const auto variant = state_->variants ? state_->variants->latest() : nullptr;
    const bool has_own = !state_->store->network().is_deferred() && !state_->store->plans().entries.empty();
    return api::describe_plans(variant && !has_own ? variant->store->plans().first_of(0)
                                                   : state_->store->plans_of(profile));
  });
}

NamedTensors Engine::run(const NamedTensors& inputs) const {
  return api::guarded(options().threads, [&] { return Lease(*state_)->run(inputs); });
}

size_t Engine::arena_bytes(std::optional<size_t> profile) const {
  return api::guarded(options().threads, [&] {
    const api::PlanStore& store = *state_->store;
    store.plans_of(profile.value_or(0));  // Refuses a profile that does not exist, or has no sizes yet.
    int64_t most = 0;
    for (const PlanEntry& entry : store.plans().entries)
      if (entry.profile == profile.value_or(entry.profile)) most = std::max(most, arena_bytes_of(*entry.plan));
    if (state_->variants == nullptr) return static_cast<size_t>(most);
    for (const auto& [variant, plans] : state_->variants->snapshot())
      if (store.machine().fits(plans))
        for (const PlanEntry& entry : plans.entries) most = std::max(most, arena_bytes_of(*entry.plan));
    return static_cast<size_t>(most);
  });
}

DeviceBuffer Engine::allocate(size_t bytes) const { return {allocate_with(*state_, &Device::allocate, bytes), bytes}; }

std::shared_ptr<void> Engine::allocate_pinned(size_t bytes) const {
  return allocate_with(*state_, &Device::allocate_staging, bytes);
}

DeviceStream Engine::create_stream() const {
  return api::guarded(options().threads,
                      [&] { return DeviceStream(state_->store->machine().first_device()->create_stream()); });
}

void Engine::save(const std::string& path) const {
  api::guarded(options().threads, [&] { engine_file::save(contents_to_save(*state_), path); });
}

std::vector<std::byte> Engine::serialize() const {
  return api::guarded(options().threads, [&] { return engine_file::serialize(contents_to_save(*state_)); });
}

struct __attribute__((visibility("hidden"))) Context::State {
  explicit State(std::shared_ptr<Engine::State> shared)
      : engine(std::move(shared)), runner(*engine->store, engine->variants.get()) {}

  /// Calls a function of the runner of a context, which may have been moved from.
  template <class Function, class... Arguments>
  static auto call(const std::unique_ptr<State>& state, Function function, const Arguments&... arguments) {
    if (state == nullptr) fail(ErrorKind::Usage, "this context has been moved from");
    return api::guarded(state->engine->options.threads, [&] { return (state->runner.*function)(arguments...); });
  }

  std::shared_ptr<Engine::State> engine;
  api::Dispatcher runner;
};

Context Engine::create_context() const {
  return api::guarded(options().threads, [&] { return Context(std::make_unique<Context::State>(state_)); });
}

Context::Context(std::unique_ptr<State> state) : state_(std::move(state)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::vector<Dims> Context::output_shapes(const std::vector<Dims>& input_shapes) const {
  return State::call(state_, &api::Dispatcher::output_shapes, input_shapes);
}

void Context::use_arena(void* memory, size_t bytes) { State::call(state_, &api::Dispatcher::use_arena, memory, bytes); }

void Context::enqueue(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs, void* stream) {
  State::call(state_, &api::Dispatcher::enqueue, inputs, outputs, stream);
}

void Context::enqueue_copy(void* to, const void* from, size_t bytes, void* stream) {
  State::call(state_, &api::Dispatcher::enqueue_copy, to, from, bytes, stream);
}

std::vector<TensorView> Context::wait() { return State::call(state_, &api::Dispatcher::wait); }

NamedTensors Context::run(const NamedTensors& inputs) { return State::call(state_, &api::Dispatcher::run, inputs); }

std::string_view version() { return engine_file::release(); }

}  // namespace eaves
