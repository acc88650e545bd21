#include "api/calibration/precision.h"

#include <algorithm>

#include "api/engine_state.h"
#include "base/fail.h"
#include "base/names.h"
#include "builder/draft/precision_rules.h"
#include "ops/quantization.h"

namespace eaves {
namespace api {
namespace {

bool is_quantized(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) {
    return node->is(ops::kDequantize) || std::ranges::any_of(node->regions, is_quantized);
  });
}

void add_source_names(const Graph& graph, std::vector<std::string>& names) {
  for (const Node* node : graph.nodes()) {
    for (const auto& source : node->sources) names.push_back(source->name);
    for (const Graph& region : node->regions) add_source_names(region, names);
  }
}

void check_patterns(const Network& network, std::span<const LayerPrecision> rules) {
  if (rules.empty() || network.is_deferred()) return;
  std::vector<std::string> names;
  for (const OutlineNode& node : network.outline) names.push_back(node.name);
  add_source_names(network.graph, names);
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  for (const LayerPrecision& rule : rules)
    if (std::ranges::none_of(names, [&](const std::string& name) { return builder::matches(rule.pattern, name); }))
      fail(ErrorKind::Usage, "the layer precision '{}' matches no node; the nearest names are {}",
           printable(rule.pattern), nearest_names(rule.pattern, names));
}

void check_calibration(const Calibration& calibration) {
  if (!(calibration.percentile > 0 && calibration.percentile <= 100))
    fail(ErrorKind::Usage, "the percentile is {}; give one above 0 and up to 100", calibration.percentile);
}

void check_budget(const BuildOptions& options) {
  if (!(*options.max_error > 0))
    fail(ErrorKind::Usage, "the largest error is {}; give one above 0, such as 0.01", *options.max_error);
  if (!options.samples)
    fail(ErrorKind::Usage, "--max-error is measured on sample inputs; give some with --calibrate DATA");
  if (!options.target.empty())
    fail(ErrorKind::Usage, "--max-error is measured by running, which the target {} cannot; build on that GPU",
         options.target);
}

std::optional<Precision> eight_bits_in(const Recipe& recipe) {
  if (builder::is_eight_bit(recipe.precision)) return recipe.precision;
  const auto rule = std::ranges::find_if(recipe.layer_precisions, builder::is_eight_bit, &LayerPrecision::precision);
  return rule != recipe.layer_precisions.end() ? std::optional(rule->precision) : std::nullopt;
}

}  // namespace

Engine build_in_precision(const Study& study, Recipe recipe, const Finisher& finish) {
  const BuildOptions& options = study.options;
  const Reporter reporter(options.log);
  const std::optional<Precision> eight_bits = eight_bits_in(recipe);
  check_calibration(options.calibration);
  check_patterns(*study.network, recipe.layer_precisions);
  if (options.max_error) check_budget(options);
  if (options.samples && options.scales && !options.max_error)
    fail(ErrorKind::Usage, "--calibrate finds scales, and --scales gives some; drop one of the two");
  if (eight_bits && !options.samples && !recipe.scales && !is_quantized(study.network->graph))
    fail(ErrorKind::Usage,
         "{} needs the range of each tensor; give sample inputs with --calibrate DATA (a folder of pictures or arrays, "
         "or an .npz), or saved scales or a TensorRT calibration cache with --scales FILE",
         to_string(*eight_bits));
  if (options.scales) check_scales(*options.scales, *study.network, reporter);

  if (options.samples) {
    const Findings findings = read_samples(study);
    recipe.scales = findings.scales;
    if (options.max_error) return build_within_budget(study, findings, recipe, finish);
  }
  Engine engine = finish(recipe);
  if (eight_bits && !multiplies_eight_bits(engine).value_or(true))
    reporter.notice(
        text("no layer gains from {} on {}, so none uses it", to_string(*eight_bits), engine.device_name()));
  return engine;
}

Scales scales_of(const Study& study) {
  check_calibration(study.options.calibration);
  if (!study.options.samples) fail(ErrorKind::Usage, "there is nothing to calibrate on; give samples");
  return *read_samples(study).scales;
}

}  // namespace api

std::shared_ptr<const ErrorBudget> budget_of(const Engine& engine) {
  return Engine::State::of(engine).store->bare_contents().recipe.budget;
}

}  // namespace eaves
