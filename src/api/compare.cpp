// eaves::compare.
#include "api/compare.h"

#include <cmath>

#include "api/difference.h"
#include "api/engine_state.h"
#include "api/guard.h"
#include "api/lean.h"
#include "api/taps.h"
#include "base/elements.h"
#include "base/names.h"
#include "eaves/scales.h"
#include "ops/evaluator.h"
#include "ops/nonce.h"
#include "plan/account.h"

namespace eaves {
namespace api {
namespace {

using Values = std::vector<const Value*>;

/// By source node, the precision of its step and whether that multiplies.
using StepPrecisions = std::map<std::string, std::pair<Precision, bool>>;

void add_precisions(const Plan& plan, StepPrecisions& found) {
  for (const Step& step : plan.steps) {
    for (const Plan& region : step.regions) add_precisions(region, found);
    if (step.kind != Step::Kind::Compute) continue;
    const std::vector<Role> roles = Account::from(step.account).roles;
    for (size_t i = 0; i < step.source_nodes.size(); ++i)
      if (auto& entry = found[step.source_nodes[i]]; !entry.second)
        entry = {precision_of(step), i < roles.size() && roles[i] == Role::Product};
  }
}

/// Of the plans that serve these sizes.
StepPrecisions precisions_in(PlanStore& store, const Bindings& sizes) {
  const PlanStore::Handle first = store.first_plan_for(sizes);
  const MachinePlans all = store.plans();
  StepPrecisions found;
  for (const auto& plan : all.first_of(std::ranges::find(all.entries, first->plan, &PlanEntry::plan)->profile))
    add_precisions(*plan, found);
  return found;
}

/// What the engine's budget, its arithmetic, or the narrowest type in the model lets one hope for.
double default_tolerance(const PlanStore& store, const StepPrecisions& precisions) {
  if (const auto budget = store.bare_contents().recipe.budget) return budget->max_error;
  // In the order of Precision.
  constexpr std::array kTolerances = {1e-4, 1e-4, 2e-3, 1e-2, 8e-2, 0.15, 0.25};
  double tolerance = kTolerances.front();
  for (const auto& [node, step] : precisions)
    if (step.second || step.first < Precision::Int8)  // Other steps that store bytes just move them.
      tolerance = std::max(tolerance, kTolerances.at(static_cast<size_t>(step.first)));
  for (const Node* node : store.network().graph.nodes())
    for (const Value* value : node->outputs)
      if (is_float(value->dtype()) && bit_width(value->dtype()) == 16)
        tolerance = std::max(tolerance, value->dtype() == DType::Float16 ? 1e-2 : 8e-2);
  return tolerance;
}

/// At most `count` of the values, evenly spaced.
Values spread(const Values& values, size_t count) {
  if (values.size() <= count) return values;
  Values chosen;
  for (size_t i = 1; i <= count; ++i) chosen.push_back(values[i * values.size() / (count + 1)]);
  return chosen;
}

/// Random operators must draw the same numbers on both sides.
constexpr int64_t kFixedNonce = 1;

NamedTensors run_repeatably(PlanStore& store, const NamedTensors& inputs) {
  Runner runner(store);
  runner.draw_as(kFixedNonce);
  return runner.run(inputs);
}

/// One request, on the engine and on the reference.
class Comparer {
 public:
  Comparer(const Route& route, const BuildOptions& built_with, const CompareOptions& options)
      : store_(*route.store),
        built_with_(built_with),
        graph_(store_.network().graph),
        inputs_(route.inputs),
        options_(options),
        outputs_(run_repeatably(*route.store, inputs_)),
        precisions_(precisions_in(*route.store, route.sizes)),
        tolerance_(options.tolerance.value_or(default_tolerance(store_, precisions_))),
        sizes_(route.sizes) {
    for (const Value* input : graph_.inputs()) ordered_inputs_.push_back(inputs_.at(input->name));
    sizes_.emplace(ops::kNonce, kFixedNonce);
    const ValueSet of_data = computed_from_inputs(graph_);
    for (const Node* node : graph_.nodes()) {
      for (const Value* value : node->outputs) {
        places_.emplace(value, places_.size() + 1);
        if (!value->name.empty() && of_data.contains(value)) named_.push_back(value);
      }
    }
  }

  Agreement compare() const {
    std::vector<Tap> wanted = options_.expected.empty() ? own_taps() : expected_taps();
    std::ranges::stable_sort(wanted, {}, [&](const Tap& tap) { return place_of(tap.value); });
    Values all;
    Values inner;
    for (const Tap& tap : wanted) {
      all.push_back(tap.value);
      if (!tap.is_output) inner.push_back(tap.value);
    }
    const std::vector<Tensor> references = options_.expected.empty() ? on_reference(all) : std::vector<Tensor>();
    const std::vector<Tensor> probed = on_device(inner);

    Agreement comparison;
    for (size_t i = 0, next_probed = 0; i < wanted.size(); ++i) {
      const Tap& tap = wanted[i];
      const Tensor& actual = tap.is_output ? outputs_.at(tap.name) : probed[next_probed++];
      const bool is_saved = references.empty();
      comparison.tensors.push_back(judge(tap, actual, is_saved ? options_.expected.at(tap.name) : references[i]));
      if (comparison.first_difference || comparison.tensors.back().agrees() || !(tap.is_output || is_saved)) continue;

      // Only the reference can tell about the tensors that were not saved.
      const TensorComparison own =
          is_saved ? judge(tap, actual, on_reference({tap.value}).front()) : comparison.tensors.back();
      comparison.reference_sides_with_engine = own.agrees();
      comparison.first_difference = own.agrees() ? comparison.tensors.back() : first_difference(tap.value, own);
    }
    return comparison;
  }

 private:
  struct Tap {
    std::string name;
    const Value* value;
    bool is_output = false;
  };

  size_t place_of(const Value* value) const { return places_.contains(value) ? places_.at(value) : 0; }

  std::vector<Tap> own_taps() const {
    std::vector<Tap> wanted;
    for (const auto& [name, value] : graph_.outputs()) wanted.push_back({name, value, true});
    for (const Value* value : named_)
      if (options_.all && !graph_.is_output(value)) wanted.push_back({value->name, value});
    return wanted;
  }

  /// Saved inputs are passed over.
  std::vector<Tap> expected_taps() const {
    std::map<std::string, Tap> known;
    for (const Tap& output : own_taps()) known.emplace(output.name, output);
    for (const Value* value : named_) known.emplace(value->name, Tap{value->name, value});
    std::vector<Tap> wanted;
    for (const auto& [name, tensor] : options_.expected) {
      auto found = known.find(name);
      if (found == known.end() && name.ends_with(":0")) found = known.find(name.substr(0, name.size() - 2));
      if (found == known.end() && inputs_.contains(name)) continue;
      if (found == known.end()) {
        std::vector<std::string> names;
        for (const auto& [other, tap] : known) names.push_back(other);
        fail(ErrorKind::BadInput, "the engine computes no tensor '{}' to compare with; the nearest names are {}",
             printable(name), nearest_names(name, names));
      }
      wanted.push_back({name, found->second.value, found->second.is_output && found->first == name});
    }
    require(!wanted.empty(), "the saved tensors are all inputs; save the outputs under their names");
    return wanted;
  }

  TensorComparison judge(const Tap& tap, const Tensor& actual, const Tensor& expected) const {
    TensorComparison result{.name = tap.name, .is_output = graph_.is_output(tap.value)};
    if (const Node* node = tap.value->producer; node != nullptr && !node->sources.empty()) {
      result.node = node->sources.front()->name;
      result.op = node->sources.front()->op;
      if (precisions_.contains(result.node)) result.precision = precisions_.at(result.node).first;
    }
    result.tolerance = is_float(actual.dtype()) || options_.tolerance ? tolerance_ : 0;
    measure_difference(actual, expected, result);
    return result;
  }

  std::vector<Tensor> on_reference(const Values& taps) const {
    return ops::evaluate(tapped(graph_, taps), ordered_inputs_, sizes_);
  }

  /// Taps change what is fastest, so the layers are held to the 8 bits, or more, that they have in the engine.
  Recipe recipe_for_taps() const {
    Recipe recipe = store_.bare_contents().recipe;
    recipe.outputs_are_taps = true;
    if (recipe.scales == nullptr || recipe.precision < Precision::Int8) return recipe;
    for (const auto& [node, step] : precisions_)
      if (step.second) recipe.layer_precisions.push_back({node, step.first});
    return recipe;
  }

  /// Builds and runs an engine like the user's that returns these values.
  std::vector<Tensor> on_device(const Values& taps) const {
    if (taps.empty()) return {};
    CommonOptions common = built_with_;
    common.progress = options_.progress;
    common.log = [&log = options_.log](LogLevel /*level*/, std::string_view message) {
      if (log) log(LogLevel::Debug, message);
    };
    PlanStore store({std::make_shared<const Network>(Network{.graph = tapped(graph_, taps)}), recipe_for_taps()},
                    store_.machine(), common);
    const std::vector<Ranges> profiles = store_.profiles();
    const auto serving = std::ranges::find_if(profiles, [&](const Ranges& ranges) { return holds(ranges, sizes_); });
    store.declare(serving != profiles.end() ? *serving : Ranges());
    const NamedTensors results = run_repeatably(store, inputs_);
    std::vector<Tensor> ordered;
    while (ordered.size() < taps.size()) ordered.push_back(results.at(std::to_string(ordered.size())));
    return ordered;
  }

  /// Narrows down the ancestors of a value that differs. Looking at a tensor keeps it from being fused or stored in
  /// fewer bits, which may hide the difference. Then this looks at one at a time, and all before it stays as it was.
  TensorComparison first_difference(const Value* culprit, TensorComparison found) const {
    constexpr size_t kMostTaps = 128;
    ValueSet cleared;
    for (size_t width = kMostTaps;;) {
      ValueSet ancestors;
      add_with_ancestors(culprit, ancestors);
      Values suspects = named_;
      std::erase_if(suspects, [&](const Value* value) {
        return value == culprit || !ancestors.contains(value) || cleared.contains(value);
      });
      if (suspects.empty()) return found;

      Values taps = spread(suspects, width);
      if (width > 1) taps.push_back(culprit);
      const std::vector<Tensor> actual = on_device(taps);
      const std::vector<Tensor> expected = on_reference(taps);
      size_t agreeing = 0;
      for (; agreeing < taps.size(); ++agreeing) {
        const Value* tap = taps[agreeing];
        TensorComparison verdict =
            judge({tap == culprit ? found.name : tap->name, tap}, actual[agreeing], expected[agreeing]);
        if (verdict.agrees()) continue;
        culprit = tap;
        found = std::move(verdict);
        break;
      }
      if (width > 1 && agreeing == taps.size()) {
        width = 1;
      } else {
        for (const Value* tap : std::span(taps).first(agreeing)) add_with_ancestors(tap, cleared);
      }
    }
  }

  const PlanStore& store_;
  const BuildOptions& built_with_;
  const Graph& graph_;
  const NamedTensors& inputs_;
  const CompareOptions& options_;
  const NamedTensors outputs_;  ///< The engine's.
  StepPrecisions precisions_;
  double tolerance_;
  std::vector<Tensor> ordered_inputs_;
  Bindings sizes_;
  std::unordered_map<const Value*, size_t> places_;  ///< In the order of computing.
  Values named_;                                     ///< The model's tensors that depend on its inputs, in that order.
};

}  // namespace

Agreement compare_on(const Route& route, const BuildOptions& built_with, const CompareOptions& options) {
  return Comparer(route, built_with, options).compare();
}

}  // namespace api

Agreement compare(const Engine& engine, const NamedTensors& inputs, const CompareOptions& options) {
  return api::guarded(engine.options().threads, [&] {
    if (options.tolerance && !(*options.tolerance >= 0))
      fail(ErrorKind::Usage, "the tolerance is {}; give 0 or more", *options.tolerance);
    if (options.all && !options.expected.empty())
      fail(ErrorKind::Usage, "--all compares with the reference, and saved tensors are all compared anyway; drop one");
    const Engine::State& state = Engine::State::of(engine);
    api::require_graph(state.store->network(), "compared");
    const api::Route route = api::route_of(*state.store, state.variants.get(), inputs, api::kFixedNonce);
    return api::compare_on(route, state.options, options);
  });
}

}  // namespace eaves
