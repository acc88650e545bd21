// eaves::refit: the network with other constants is planned again, with the old plans' choices and code.
#include "eaves/refit.h"

#include <algorithm>

#include "api/engine_state.h"
#include "api/guard.h"
#include "api/import.h"
#include "api/lean.h"
#include "api/profiles.h"
#include "api/source.h"
#include "base/names.h"
#include "base/parallel.h"

namespace eaves {
namespace api {
namespace {

const Network& network_of(const Engine& engine) {
  const Network& network = Engine::State::of(engine).store->network();
  require_graph(network, "refitted");
  if (network.is_deferred())
    fail(ErrorKind::Unsupported,
         "the engine's graph depends on the request, so it cannot be refitted; build the new model, which the cache "
         "makes quick");
  return network;
}

/// Lowering reads short lists of integers as shapes, axes and counts, and the graph then no longer follows them.
bool is_weight(const Value& value) {
  constexpr int64_t kLongestShape = 16;
  if (!value.constant || value.name.empty()) return false;
  const bool may_be_sizes =
      value.dtype() == DType::Int64 || value.dtype() == DType::Int32 || value.dtype() == DType::Bool;
  return !may_be_sizes || value.constant->element_count() > kLongestShape;
}

/// A weight that regions read has a value in each of them.
void collect_weights(const Graph& graph, std::map<std::string, std::vector<Value*>>& weights) {
  const auto note = [&](Value* value) {
    if (is_weight(*value) && std::ranges::count(weights[value->name], value) == 0)
      weights[value->name].push_back(value);
  };
  for (const Node* node : graph.nodes()) {
    std::ranges::for_each(node->inputs, note);
    for (const Graph& region : node->regions) collect_weights(region, weights);
  }
  for (const Graph::Output& output : graph.outputs()) note(output.value);
}

/// Leaves out a name that subgraphs give to different constants.
std::map<std::string, std::vector<Value*>> weights_in(const Graph& graph) {
  std::map<std::string, std::vector<Value*>> weights;
  collect_weights(graph, weights);
  std::erase_if(weights, [](const auto& named) {
    const auto differ = [](const Value* a, const Value* b) { return a->constant->data() != b->constant->data(); };
    return std::ranges::adjacent_find(named.second, differ) != named.second.end();
  });
  return weights;
}

Graph with_weights(const Graph& old, const NamedTensors& given) {
  Graph graph = old.clone();
  const auto weights = weights_in(graph);
  std::vector<std::pair<const Tensor*, const std::vector<Value*>*>> replacements;
  for (const auto& [name, tensor] : given) {
    const auto found = weights.find(name);
    if (found == weights.end()) {
      std::vector<std::string> names;
      for (const auto& weight : weights) names.push_back(weight.first);
      fail(ErrorKind::BadInput, "the engine has no weight named '{}'{}; for other changes, refit from the whole model",
           name, names.empty() ? "" : ", only such as " + nearest_names(name, names));
    }
    const TensorType type{tensor.dtype(), to_shape(tensor.shape())};
    require(type == found->second[0]->type, "weight '{}' is {}, but is given as {}; convert it, or build anew", name,
            to_string(found->second[0]->type), to_string(type));
    replacements.emplace_back(&tensor, &found->second);
  }
  parallel_for(std::ssize(replacements), [&](int64_t index) {
    const Tensor copy = replacements[index].first->clone();
    for (Value* value : *replacements[index].second) value->constant = copy;
  });
  return graph;
}

Engine planned_like(const Engine& engine, std::shared_ptr<const Network> network) {
  const PlanStore& old = *Engine::State::of(engine).store;
  EngineContents contents = old.bare_contents();
  const Reporter reporter(old.common_options().log);
  if (old.holds_other_plans())
    reporter.notice("the plans for other machines hold the old weights, and are dropped; `eaves build` adds them");
  if (contents.recipe.scales)
    reporter.notice(
        "the ranges of the activations, and any error budget, are still those measured with the old weights; if the "
        "new ones differ much, build with --calibrate again");
  contents.network = std::move(network);
  auto store = std::make_unique<PlanStore>(std::move(contents), old.machine(), old.common_options());
  store->inherit(old);
  return Engine::State::make(std::move(store), nullptr, engine.options());
}

/// The options under which a model gets the inputs that the engine has. A file has not kept the sizes that its build
/// fixed, other than in its graph.
BuildOptions options_to_repeat(const Engine& engine) {
  const PlanStore& store = *Engine::State::of(engine).store;
  const Graph& graph = store.network().graph;
  BuildOptions options = engine.options();
  const auto is_open = [&](const Ranges& given) { return !unset_sizes(graph, given).symbols.empty(); };
  if (std::ranges::any_of(store.declared(), is_open)) return options;
  options.profiles.clear();
  for (const Ranges& ranges : store.declared()) {
    Profile& profile = options.profiles.emplace_back();
    for (const Value* input : graph.inputs()) {
      std::vector<SizeRange>& shape = profile.shapes[input->name];
      for (const Expr& size : input->shape())
        shape.push_back(size.is_constant() ? size.value() : ranges.at(size->name));
    }
  }
  return options;
}

std::string ports_of(const Graph& graph) {
  const auto port = [](const std::string& name, const Value& value) {
    return text("'{}' ({}, {} axes)", name, to_string(value.dtype()), value.rank());
  };
  return text(
      "from {} to {}", join(graph.inputs(), ", ", [&](const Value* input) { return port(input->name, *input); }),
      join(graph.outputs(), ", ", [&](const Graph::Output& output) { return port(output.name, *output.value); }));
}

template <class Origin>
Engine refit_from_model(const Engine& engine, Origin&& origin) {
  return guarded(engine.options().threads, [&] {
    const Graph& old = network_of(engine).graph;
    Source source(std::forward<Origin>(origin));
    require(!source.is_engine(), "new weights come from a model, and this is an engine");
    source.detach();
    Model model = source.read_model(engine.options());
    const BuildOptions options = options_to_repeat(engine);
    const Reporter reporter(Engine::State::of(engine).store->common_options().log);
    const ImportedModel imported = import_model(std::move(model), options, reporter);
    const Graph& graph = imported.network->graph;
    require(ports_of(graph) == ports_of(old), "the engine goes {}, but the model {}; build that model instead",
            ports_of(old), ports_of(graph));
    return planned_like(engine, imported.network);
  });
}

}  // namespace
}  // namespace api

NamedTensors weights_of(const Engine& engine) {
  return api::guarded(engine.options().threads, [&] {
    NamedTensors weights;
    for (const auto& [name, values] : api::weights_in(api::network_of(engine).graph)) {
      const auto weight = std::make_shared<const Tensor>(*values[0]->constant);
      weights.emplace(name, Tensor::borrow(weight->dtype(), weight->shape(), weight->data(), weight));
    }
    return weights;
  });
}

Engine refit(const Engine& engine, const NamedTensors& weights) {
  return api::guarded(engine.options().threads, [&] {
    const Network& old = api::network_of(engine);
    return api::planned_like(engine,
                             std::make_shared<const Network>(Network{.graph = api::with_weights(old.graph, weights),
                                                                     .axis_names = old.axis_names,
                                                                     .model_metadata = old.model_metadata,
                                                                     .outline = old.outline,
                                                                     .input_formats = old.input_formats,
                                                                     .pictures = old.pictures}));
  });
}

Engine refit(const Engine& engine, const std::string& model_path) { return api::refit_from_model(engine, model_path); }

Engine refit(const Engine& engine, std::vector<std::byte> model) {
  return api::refit_from_model(engine, std::move(model));
}

}  // namespace eaves
