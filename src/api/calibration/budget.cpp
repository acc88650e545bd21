// Precisions form a ladder, such as INT8, FP16, TF32 and FP32. The search finds the two rungs between which the budget
// lies, measures what each layer loses on the lower one, and takes there the layers that lose least for their gain.
// Every error is that of a real engine on the user's device.
#include "api/calibration/budget.h"

#include <algorithm>
#include <cmath>

#include "api/difference.h"
#include "api/engine_state.h"
#include "base/elements.h"
#include "base/fail.h"
#include "builder/quantization/choice.h"
#include "builder/quantization/layers.h"
#include "plan/account.h"

namespace eaves::api {
namespace {

using builder::is_eight_bit;
using Verdict = builder::LayerChoice::Verdict;
using Answers = std::vector<NamedTensors>;

/// The search aims this far inside the budget, since other samples have other errors.
constexpr double kMargin = 0.9;
/// Sensitivities are means, and so need few.
constexpr size_t kRequestsForSensitivity = 8;
/// The true answers are rounded to float32 themselves.
constexpr double kLeastKnownError = 0x1p-24;

Answers answers_of(const Engine& engine, std::span<const NamedTensors> requests) {
  Answers answers;
  for (const NamedTensors& request : requests) answers.push_back(engine.run(request));
  return answers;
}

double worst_error(const Engine& engine, const Requests& requests, const Answers& truths) {
  double worst = kLeastKnownError;
  for (size_t i = 0; i < truths.size(); ++i) {
    const NamedTensors answer = engine.run(requests.inputs[i]);
    for (const auto& [name, truth] : truths[i]) {
      TensorComparison comparison{.error = HUGE_VAL};
      if (answer.contains(name)) measure_difference(answer.at(name), truth, comparison);
      worst = std::max(worst, comparison.error);
    }
  }
  return worst;
}

/// The root mean square, over requests and outputs, of the relative L2 distance. Each counts as 1 at most.
double mean_distance(const Answers& answers, const Answers& truths) {
  double total = 0;
  double count = 0;
  for (size_t i = 0; i < truths.size(); ++i) {
    for (const auto& [name, truth] : truths[i]) {
      const double distance = answers[i].contains(name) ? relative_distance(answers[i].at(name), truth) : 1;
      total += std::pow(std::min(distance, 1.0), 2);
      ++count;
    }
  }
  return std::sqrt(total / std::max(count, 1.0));
}

/// That of the graph which served the last request. No other thread has the engine yet, so that stays alive.
const PlanStore& latest_store_of(const Engine& engine) {
  const Engine::State& state = Engine::State::of(engine);
  const std::shared_ptr<const Variant> variant = state.variants ? state.variants->latest() : nullptr;
  return variant ? *variant->store : *state.store;
}

/// All the contractions that come from one node of the model.
struct Layer {
  std::string name;
  double flops = 0;
  double gain_us = 0;                   ///< By 8 bits...
  Verdict verdict = Verdict::NoKernel;  ///< ...if it can take them.
  std::optional<Precision> demanded;
  std::optional<double> sensitivity;
};

std::string_view wording_of(Verdict verdict) {
  return verdict == Verdict::NoFaster ? "no faster" : verdict == Verdict::NoScale ? "no scale" : "no 8-bit kernel";
}

class Search {
 public:
  Search(const Study& study, const Findings& findings, const Recipe& recipe, const Finisher& finish)
      : study_(study),
        findings_(findings),
        recipe_(recipe),
        finish_(finish),
        reporter_(study.options.log, study.options.progress),
        max_error_(*study.options.max_error),
        first_(recipe.precision == Precision::Auto ? Precision::Int8 : recipe.precision) {
    Recipe exact = study.rough_recipe(Precision::Fp32);
    exact.is_baseline = true;
    const Engine truth = study.build(exact);
    kept_truths_ = answers_of(truth, findings.kept.inputs);
    held_out_truths_ = answers_of(truth, findings.held_out.inputs);
    survey(latest_store_of(truth));
  }

  Engine run() {
    for (size_t rung = 0; rung < ladder_.size(); ++rung) {
      narrow_ = ladder_[rung];
      wide_ = ladder_[std::min(rung + 1, ladder_.size() - 1)];
      for (Layer& layer : layers_)
        if (can_narrow(layer)) layer.sensitivity.reset();
      std::vector<const Layer*> order;
      for (const Layer& layer : layers_)
        if (can_narrow(layer)) order.push_back(&layer);
      if (auto engine = engine_within_budget(mix(order, is_eight_bit(narrow_) ? wide_ : narrow_))) return *engine;
      if (narrow_ == wide_ || kept_error(mix({}, wide_)) > max_error_) continue;

      rank(order);
      for (size_t count = most_within_budget(order); count > 0; count -= std::max<size_t>(count / 8, 1))
        if (auto engine = engine_within_budget(mix(std::span(order).first(count), wide_))) return *engine;
    }
    fail(ErrorKind::BadInput,
         "no mix of precisions stays within the error {:g}: the best error reached is {:.2g}, in fp32{}", max_error_,
         best_error_,
         recipe_.layer_precisions.empty() ? "; allow a larger one"
                                          : " but for the layer precisions; widen those, or allow a larger error");
  }

 private:
  void survey(const PlanStore& store) {
    const MachinePlans plans = store.plans();
    Bindings sizes;
    for (const auto& [name, range] : plans.entries.front().ranges) sizes[name] = range.opt;
    Graph graph = store.network().graph.clone({sizes.begin(), sizes.end()});
    builder::prepare_layers(graph);
    const PlanOptions options{
        .precision = first_, .scales = recipe_.scales, .layer_precisions = recipe_.layer_precisions};
    const auto layer_of = [&](const Node& node) -> Layer& {
      const std::string name = builder::layer_name(node);
      const auto found = std::ranges::find(layers_, name, &Layer::name);
      return found != layers_.end() ? *found : layers_.emplace_back(name);
    };
    for (const Node* node : graph.nodes()) {
      if (!node->has(Trait::Contraction)) continue;
      layer_of(*node).flops += static_cast<double>(builder::typical_count(Shape{node->primitive->flops(*node)}, sizes));
      layer_of(*node).demanded = builder::PrecisionRules(options).demanded_of(*node);
    }
    const std::shared_ptr<Backend> backend = study_.machine.backends().front();
    const Pricing& pricing = pricing_of(*backend);
    for (const builder::LayerChoice& choice : builder::choose_layers(graph, pricing, options, sizes)) {
      Layer& layer = layer_of(*choice.layer);
      if (layer.verdict != Verdict::EightBits) layer.verdict = choice.verdict;
      if (choice.is_chosen()) layer.gain_us += choice.gain_us;
    }

    const auto has = [&](Multiply multiply) { return backend->takes_any_view() && pricing.narrows_to(multiply); };
    if (is_eight_bit(first_) && std::ranges::count(layers_, Verdict::EightBits, &Layer::verdict) > 0)
      ladder_.push_back(first_);
    if (first_ == Precision::Bf16 && has(Multiply::Bf16)) ladder_.push_back(first_);
    if (first_ != Precision::Fp32 && has(Multiply::Fp16)) {
      if (first_ != Precision::Tf32) ladder_.push_back(Precision::Fp16);
      ladder_.push_back(Precision::Tf32);
    }
    ladder_.push_back(Precision::Fp32);
  }

  bool can_narrow(const Layer& layer) const {
    return !layer.demanded && narrow_ != wide_ && (!is_eight_bit(narrow_) || layer.verdict == Verdict::EightBits);
  }

  ErrorBudget mix(std::span<const Layer* const> narrow, Precision rest) const {
    ErrorBudget budget{.max_error = max_error_,
                       .samples = findings_.kept.samples,
                       .held_out_samples = findings_.held_out.samples,
                       .rest = rest};
    for (const Layer& layer : layers_) {
      const Precision precision = layer.demanded.value_or(std::ranges::count(narrow, &layer) > 0 ? narrow_ : rest);
      budget.layers.push_back({layer.name, precision, std::string(reason_for(layer, precision)), layer.sensitivity});
    }
    return budget;
  }

  std::string_view reason_for(const Layer& layer, Precision precision) const {
    if (layer.demanded) return "set by a layer precision";
    if (precision == first_) return "";
    if (is_eight_bit(first_) && layer.verdict != Verdict::EightBits && (precision != wide_ || !can_narrow(layer)))
      return wording_of(layer.verdict);
    return precision == ladder_.front() ? "no faster" : "too sensitive";
  }

  Recipe with_mix(Recipe recipe, std::shared_ptr<const ErrorBudget> budget) const {
    const bool has_narrow = std::ranges::count(budget->layers, narrow_, &ErrorBudget::Layer::precision) > 0;
    recipe.precision = has_narrow ? narrow_ : budget->rest;
    recipe.scales = recipe_.scales;
    recipe.layer_precisions = recipe_.layer_precisions;
    recipe.budget = std::move(budget);
    return recipe;
  }

  Recipe rough(const ErrorBudget& budget) const {
    return with_mix(study_.rough_recipe(narrow_), std::make_shared<const ErrorBudget>(budget));
  }

  double kept_error(const ErrorBudget& budget) {
    reporter_.progress("trying", trials_, trials_ + 1);
    ++trials_;
    return worst_error(study_.build(rough(budget)), findings_.kept, kept_truths_);
  }

  /// Least loss for each microsecond first.
  void rank(std::vector<const Layer*>& order) {
    const std::span all(findings_.kept.inputs);
    const int64_t rows = std::max<int64_t>(findings_.kept.samples / std::ssize(all), 1);
    const std::span requests = all.first(std::clamp<size_t>(kRequestsForSensitivity / rows, 1, all.size()));
    const Answers before = answers_of(study_.build(rough(mix({}, wide_))), requests);
    for (int64_t done = 0; Layer & layer : layers_) {
      if (!can_narrow(layer)) continue;
      reporter_.progress("sensitivity", done++, std::ssize(order));
      Recipe alone = rough(mix(std::array<const Layer*, 1>{&layer}, wide_));
      // By itself a layer may not repay its conversions.
      if (is_eight_bit(narrow_)) alone.layer_precisions.insert(alone.layer_precisions.begin(), {layer.name, narrow_});
      layer.sensitivity = mean_distance(answers_of(study_.build(std::move(alone)), requests), before);
    }
    std::ranges::stable_sort(order, {}, [&](const Layer* layer) {
      return std::pow(layer->sensitivity.value_or(0), 2) /
             std::max(is_eight_bit(narrow_) ? layer->gain_us : layer->flops, 0.01);
    });
  }

  size_t most_within_budget(std::span<const Layer* const> order) {
    size_t passes = 0;
    for (size_t fails = order.size() + 1; passes + 1 < fails;) {
      const size_t middle = (passes + fails) / 2;
      (kept_error(mix(order.first(middle), wide_)) <= max_error_ * kMargin ? passes : fails) = middle;
    }
    return passes;
  }

  bool is_within_budget(const Engine& engine, ErrorBudget& budget) {
    budget.error = worst_error(engine, findings_.kept, kept_truths_);
    budget.held_out_error = worst_error(engine, findings_.held_out, held_out_truths_);
    reporter_.debug(text("{} layers in {}: the error is {:.3g}, and {:.3g} on the samples held out",
                         std::ranges::count(budget.layers, narrow_, &ErrorBudget::Layer::precision), to_string(narrow_),
                         budget.error, budget.held_out_error));
    const double error = std::max(budget.error, budget.held_out_error);
    best_error_ = std::min(best_error_, error);
    return error <= max_error_;
  }

  /// Tuning changes the order of sums, so the user's engine is measured too.
  std::optional<Engine> engine_within_budget(ErrorBudget mixed) {
    if (!is_within_budget(study_.build(rough(mixed)), mixed)) return std::nullopt;
    const auto budget = std::make_shared<ErrorBudget>(std::move(mixed));
    Engine engine = finish_(with_mix(recipe_, budget));
    if (!is_within_budget(engine, *budget)) return std::nullopt;
    if (multiplies_eight_bits(engine).value_or(true)) return engine;
    for (ErrorBudget::Layer& layer : budget->layers)
      if (is_eight_bit(layer.precision)) layer = {layer.name, budget->rest, "no faster", layer.sensitivity};
    return engine;
  }

  const Study& study_;
  const Findings& findings_;
  const Recipe& recipe_;
  const Finisher& finish_;
  const Reporter reporter_;
  const double max_error_;
  const Precision first_;  ///< The narrowest that the user allows.
  Answers kept_truths_, held_out_truths_;
  std::vector<Layer> layers_;
  std::vector<Precision> ladder_;                                ///< The narrowest first.
  Precision narrow_ = Precision::Fp32, wide_ = Precision::Fp32;  ///< The rungs that are being mixed.
  double best_error_ = HUGE_VAL;
  int64_t trials_ = 0;
};

}  // namespace

Engine build_within_budget(const Study& study, const Findings& findings, const Recipe& recipe, const Finisher& finish) {
  return Search(study, findings, recipe, finish).run();
}

std::optional<bool> multiplies_eight_bits(const Engine& engine) {
  const MachinePlans plans = latest_store_of(engine).plans();
  if (plans.entries.empty()) return std::nullopt;
  return std::ranges::any_of(plans.entries, [](const PlanEntry& entry) { return has_eight_bit_layers(*entry.plan); });
}

}  // namespace eaves::api
