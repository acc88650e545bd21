#include "api/calibration/observer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/taps.h"
#include "base/elements.h"
#include "base/parallel.h"
#include "builder/quantization/choice.h"
#include "builder/quantization/layers.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/window.h"

namespace eaves::api {
namespace {

/// Of one tensor in one request, for its histogram.
constexpr int64_t kMostValues = 1 << 20;

/// The graph as the builder will see it, up to its last layer.
Graph layers_of(const Graph& lowered) {
  Graph graph = lowered.clone();
  builder::prepare_layers(graph);
  std::vector<const Value*> results;
  for (const Node* node : graph.nodes())
    if (node->has(Trait::Contraction)) results.push_back(node->output());
  return tapped(graph, results);
}

/// The named tensors of floats that depend on the inputs, other than views.
std::vector<Value*> activations_of(const Graph& graph) {
  const ValueSet of_data = computed_from_inputs(graph);
  std::vector<Value*> values = graph.inputs();
  for (const Node* node : graph.nodes()) values.insert(values.end(), node->outputs.begin(), node->outputs.end());
  std::erase_if(values, [&](Value* value) {
    return value->name.empty() || !is_float(value->dtype()) || bit_width(value->dtype()) < 16 || value->rank() == 0 ||
           !of_data.contains(value) || builder::original_of(value) != value;
  });
  return values;
}

/// In float32, with 0 for what is not finite.
template <class Formula>
Value* of_finite(Graph& graph, Value* value, const Formula& formula) {
  const auto finite = [&](const Expr& given) {
    const Expr x = cast(DType::Float32, given);
    return select(less(unary(Op::Abs, x), HUGE_VAL), formula(x), 0);
  };
  return ops::map(graph, finite, value);
}

/// A result for each channel keeps many processors busy.
Value* by_channel(Graph& graph, Value* value, ops::Reduction reduction, int channel_axis) {
  Dims axes(value->rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (value->rank() > 1) axes.erase(axes.begin() + channel_axis);
  return ops::reduce(graph, value, reduction, axes);
}

Value* extremes(Graph& graph, Value* value, ops::Reduction reduction) {
  return by_channel(graph, value, reduction, value->rank() > 3 ? 1 : value->rank() - 1);
}

/// Evenly spaced elements. The spacing shares no factor with any size, and so favours no channel or column.
Value* share_of(Graph& graph, Value* value, const Bindings& sizes) {
  const int64_t count = builder::typical_count(value->shape(), sizes);
  if (count <= kMostValues) return value;
  int64_t spacing = count / kMostValues + 1;
  while (std::gcd(spacing, count) != 1) ++spacing;
  const Expr all = product(value->shape());
  return ops::slice(graph, ops::reshape(graph, value, {all}), {0}, {spacing}, {ceil_div(all, spacing)});
}

}  // namespace

Scales Observations::to_scales(const Calibration& calibration) const {
  std::vector<const Activation*> records;
  for (const auto& [name, record] : activations) records.push_back(&record);
  std::vector<double> bounds(records.size());
  parallel_for(std::ssize(records), [&](int64_t i) {
    const Activation& record = *records[i];
    bounds[i] =
        record.histogram ? record.histogram->threshold(calibration, record.has_negatives ? 127 : 255) : record.peak;
  });

  Scales scales{.method = to_string(calibration)};
  for (size_t i = 0; i < records.size(); ++i) {
    const bool is_signed = records[i]->has_negatives || !records[i]->histogram;
    for (const std::string& name : records[i]->names)
      scales.tensors[name] = {is_signed ? -bounds[i] : 0, bounds[i], records[i]->peak};
  }
  for (const auto& [layer, means] : input_means)
    for (const double sum : means.sums) scales.input_means[layer].push_back(static_cast<float>(sum / means.weight));
  return scales;
}

Graph Observer::with_probes(const Graph& lowered, const Bindings& sizes, Observations& observations) {
  Graph graph = layers_of(lowered);
  const auto names = builder::distinct_layer_names(graph);
  std::unordered_map<const Value*, std::vector<const Node*>> readers;
  for (const auto& [shortcut, other] : builder::shortcuts_of(graph)) readers[shortcut];
  for (const Node* node : graph.nodes())
    if (names.contains(node)) readers[builder::original_of(node->inputs[0])].push_back(node);

  std::vector<const Value*> taps;
  const auto tap = [&](const Value* value) {
    taps.push_back(value);
    return taps.size() - 1;
  };
  for (Value* value : activations_of(graph)) {
    Observations::Activation& record = observations.activations[value->name];
    record.names.insert(value->name);
    ActivationProbe& probe = activations_.emplace_back(&record);
    Value* magnitudes = of_finite(graph, value, [](const Expr& x) { return unary(Op::Abs, x); });
    probe.peak = tap(extremes(graph, magnitudes, ops::Reduction::Max));
    if (!readers.contains(value)) continue;

    if (!record.histogram) record.histogram.emplace();
    probe.lowest = tap(extremes(graph, value, ops::Reduction::Min));
    probe.values = tap(of_finite(graph, share_of(graph, value, sizes), std::identity()));
    for (const Node* layer : readers.at(value)) {
      Value* input = layer->inputs[0];
      std::ranges::copy(builder::names_of(*input), std::inserter(record.names, record.names.end()));
      Value* means = by_channel(graph, input, ops::Reduction::Mean, layer->is(ops::kConv) ? 1 : input->rank() - 1);
      means_.push_back({&observations.input_means[names.at(layer)], tap(means)});
    }
  }
  return tapped(graph, taps);
}

Observer::Observer(const Study& study, const Graph& graph, const Bindings& sizes, Observations& observations) {
  auto network = std::make_shared<const Network>(Network{.graph = with_probes(graph, sizes, observations)});
  if (activations_.empty()) return;
  CommonOptions options = study.quiet_options();
  options.progress = study.options.progress;
  store_ = std::make_unique<PlanStore>(EngineContents{std::move(network), study.rough_recipe(Precision::Auto)},
                                       study.machine, options);
  store_->await(study.hull());
  runner_ = std::make_unique<Runner>(*store_);
}

void Observer::observe(const NamedTensors& request) {
  if (runner_ == nullptr) return;
  NamedTensors inputs;
  for (const Value* input : store_->network().graph.inputs()) inputs.emplace(input->name, request.at(input->name));
  const NamedTensors results = runner_->run(inputs);
  const auto result = [&](size_t place) -> const Tensor& { return results.at(std::to_string(place)); };

  // The tensors of a loop that was unrolled share their records.
  std::map<Observations::Activation*, std::vector<const ActivationProbe*>> by_record;
  for (const ActivationProbe& probe : activations_) by_record[probe.record].push_back(&probe);
  const std::vector<std::pair<Observations::Activation*, std::vector<const ActivationProbe*>>> tasks(by_record.begin(),
                                                                                                     by_record.end());
  parallel_for(std::ssize(tasks), [&](int64_t task) {
    Observations::Activation& record = *tasks[task].first;
    for (const ActivationProbe* probe : tasks[task].second) {
      for (const double peak : reals_of(result(probe->peak))) record.peak = std::max(record.peak, peak);
      if (probe->values == 0) continue;
      record.has_negatives |= std::ranges::any_of(reals_of(result(probe->lowest)), [](double low) { return low < 0; });
      const Tensor& values = result(probe->values);
      record.histogram->add({values.data<float>(), static_cast<size_t>(values.element_count())}, record.peak);
    }
  });

  for (const auto& [record, place] : means_) {
    const std::vector<double> means = reals_of(result(place));
    if (record->sums.empty()) record->sums.resize(means.size());
    if (means.size() != record->sums.size()) continue;
    for (size_t channel = 0; channel < means.size(); ++channel)
      record->sums[channel] += std::isfinite(means[channel]) ? means[channel] : 0;
    ++record->weight;
  }
}

}  // namespace eaves::api
