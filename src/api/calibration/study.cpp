#include "api/calibration/study.h"

#include <algorithm>

#include "api/engine_state.h"

namespace eaves::api {

Ranges Study::hull() const {
  Ranges hull = profiles.front();
  for (const Ranges& other : profiles) {
    std::erase_if(hull, [&](const auto& size) { return !other.contains(size.first); });
    for (auto& [name, range] : hull)
      range = {std::min(range.min, other.at(name).min), range.opt, std::max(range.max, other.at(name).max)};
  }
  return hull;
}

CommonOptions Study::quiet_options() const {
  CommonOptions quiet = options;
  quiet.log = [](LogLevel /*level*/, std::string_view /*message*/) {};
  quiet.progress = nullptr;
  return quiet;
}

Recipe Study::rough_recipe(Precision precision) const {
  return {.backend = machine.info().backend,
          .precision = precision,
          .effort = 0,
          .workspace = options.workspace,
          .own_kernels = true};
}

Engine Study::build(Recipe recipe) const {
  auto store = std::make_unique<PlanStore>(EngineContents{.network = network, .recipe = std::move(recipe)}, machine,
                                           quiet_options());
  for (const Ranges& given : profiles) store->declare(given);
  auto variants = variants_of(*store, options.outputs, {});
  return Engine::State::make(std::move(store), std::move(variants), BuildOptions{quiet_options()});
}

}  // namespace eaves::api
