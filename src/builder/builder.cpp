#include "builder/builder.h"

#include <algorithm>

#include "base/fail.h"
#include "builder/assembly/accounts.h"
#include "builder/assembly/arena.h"
#include "builder/assembly/steps.h"
#include "builder/conditions.h"
#include "builder/quantization/layers.h"
#include "builder/quantization/quantize.h"
#include "builder/selection/gathering.h"
#include "builder/selection/inheritance.h"
#include "builder/selection/race.h"
#include "builder/selection/selection.h"
#include "builder/symbols.h"
#include "builder/trial_sizes.h"
#include "builder/trials/audit.h"
#include "ops/nonce.h"
#include "passes/join_shortcuts.h"
#include "passes/passes.h"
#include "plan/account.h"

namespace eaves {
namespace builder {
namespace {

constexpr int kRehearsingEffort = 2;
constexpr int kHighestEffort = 3;
/// An estimated gain from 8 bits of this share of the time that remains needs no proof.
constexpr double kCertainGain = 0.75;

/// The ranges of the symbols that the graph mentions.
std::vector<SizeSymbol> ranges_for(const Graph& graph, std::span<const SizeSymbol> ranges) {
  std::vector<SizeSymbol> symbols;
  for (const std::string& name : symbols_of(graph)) {
    if (name == ops::kNonce) {
      symbols.push_back({name, 0, 0, kMaxSize});
      continue;
    }
    const auto range = std::ranges::find(ranges, name, &SizeSymbol::name);
    if (range == ranges.end()) fail(ErrorKind::Usage, "size '{}' is free; set it with --dim or --shape", name);
    const bool are_sizes = range->min == range->max || (range->min >= 0 && range->max <= kMaxSize);
    if (!are_sizes || range->min > range->opt || range->opt > range->max)
      fail(ErrorKind::Usage, "the range {},{},{} of size '{}' must ascend, within 0 and {}", range->min, range->opt,
           range->max, name, kMaxSize);
    symbols.push_back(*range);
  }
  return symbols;
}

Rewrites rewrites_for(const PlanOptions& options) {
  return options.is_baseline ? Rewrites::KeepingNodesApart : Rewrites::All;
}

/// Layers that may each have a precision of their own stay apart.
bool may_join_layers(const PlanOptions& options) {
  return !options.is_baseline && options.layer_precisions.empty() && options.budget == nullptr;
}

bool joins_source_nodes(const Option& option) {
  const auto source_of = [](const Node* node) { return node->sources.empty() ? nullptr : node->sources.front(); };
  return std::ranges::adjacent_find(option.match.nodes, std::not_equal_to(), source_of) != option.match.nodes.end();
}

Graph specialise(const Graph& graph, std::span<const SizeSymbol> symbols) {
  Substitution ranges;
  for (const SizeSymbol& symbol : symbols) ranges[symbol.name] = Expr::symbol(symbol.name, {symbol.min, symbol.max});
  return graph.clone(ranges);
}

Tuner::Method method_for(const PlanOptions& options) {
  if (options.check_every_candidate) return Tuner::Method::Compile;
  return options.effort == 0 || options.tactics_from != nullptr ? Tuner::Method::Check : Tuner::Method::TimeAndCheck;
}

/// Nothing but a timing chooses a foreign tactic, now or in the plan that is being repeated.
bool tries_libraries(const PlanOptions& options) {
  return options.use_libraries && (options.effort > 0 || options.tactics_from != nullptr);
}

/// Plans a graph and its regions, which share kernels and timings.
class Planner {
 public:
  Planner(std::span<const std::shared_ptr<Backend>> backends, std::vector<SizeSymbol> symbols, const TrialSizes& sizes,
          const PlanOptions& options, const Reporter& reporter)
      : backends_(backends),
        symbols_(std::move(symbols)),
        optimal_sizes_(sizes.optimal),
        options_(options),
        reporter_(reporter),
        disk_(options.cache_folder, reporter),
        laboratory_(disk_, sizes, reporter),
        tuner_(laboratory_, disk_, method_for(options), reporter) {
    if (options.refits) laboratory_.code().inherit(*options.tactics_from);
  }

  Plan plan(Graph graph) {
    const std::string region = std::to_string(graphs_planned_++);
    Draft draft{.graph = std::move(graph), .backends = backends_, .optimal_sizes = optimal_sizes_};
    std::vector<SizeCondition> conditions = conditions_of(draft.graph.nodes());
    if (draft.is_for_gpu() && may_join_layers(options_)) join_shortcuts(draft.graph, draft.optimal_sizes);
    place(draft, rewrites_for(options_), reporter_);
    choose_precision(draft, options_);
    assign_storage(draft);

    std::vector<Site> sites;
    for (int device = 0; device < std::ssize(backends_); ++device)
      sites.push_back(site_of(draft, device, options_.workspace_bytes));
    std::vector<Option> options;
    for (size_t device = 0; device < sites.size(); ++device)
      gather_options(*backends_[device], sites[device], tries_libraries(options_), options);
    if (options_.is_baseline) std::erase_if(options, joins_source_nodes);
    if (options_.check_every_candidate) audit(laboratory_, options, options_.checked_tactic, reporter_);
    std::vector<Option> gatherings;
    if (options_.refits)
      inherit_choices(*options_.tactics_from, region, options, reporter_);
    else if (options_.tactics_from != nullptr)
      keep_choices_of(*options_.tactics_from, region, sites, options);
    else
      gatherings = take_gatherings(options);
    std::vector<Winner> winners = select(sites, options, tuner_, options_.effort);

    const auto assembled = [&](std::span<const Winner> cast) {
      Plan plan = assemble(draft, cast, region, laboratory_.code(), std::bind_front(&Planner::plan_regions, this));
      plan.symbols = symbols_;
      for (const std::shared_ptr<Backend>& backend : backends_) plan.devices.push_back(backend->info());
      plan_arenas(plan, reporter_);
      return plan;
    };
    const auto is_kernel = [&](const Node* node) { return draft.is_compute(*node); };
    if (options_.effort >= kRehearsingEffort && std::ranges::all_of(draft.graph.nodes(), is_kernel) &&
        can_rehearse(winners) && all_hold(conditions, optimal_sizes_)) {
      const Facilities facilities{laboratory_, tuner_, disk_, region};
      rehearse(winners, assembled, facilities);
      gather(winners, gatherings, assembled, facilities);
    }

    Plan plan = assembled(winners);
    write_accounts(plan, winners, options, region);
    plan.is_baseline = options_.is_baseline;
    plan.conditions = std::move(conditions);
    plan.conditions.insert(plan.conditions.end(), draft.ceilings.begin(), draft.ceilings.end());
    return plan;
  }

  bool is_faster(const Plan& rival, const Plan& plan) {
    return outruns(rival, plan, laboratory_, disk_, *backends_.front(), optimal_sizes_);
  }

 private:
  std::vector<Plan> plan_regions(const Node& node) {
    std::vector<Plan> plans;
    for (const Graph& region : node.regions) plans.push_back(plan(region.clone()));
    return plans;
  }

  std::span<const std::shared_ptr<Backend>> backends_;
  std::vector<SizeSymbol> symbols_;
  Bindings optimal_sizes_;
  const PlanOptions& options_;
  const Reporter& reporter_;
  DiskCache disk_;
  Laboratory laboratory_;
  Tuner tuner_;
  int graphs_planned_ = 0;
};

/// From a graph as lowered to its plan.
class Job {
 public:
  Job(std::span<const std::shared_ptr<Backend>> backends, std::vector<SizeSymbol> symbols, TrialSizes sizes,
      const PlanOptions& options, const Reporter& reporter)
      : backends_(backends),
        symbols_(std::move(symbols)),
        options_(options),
        reporter_(reporter),
        sizes_(std::move(sizes)),
        pricing_(pricing_of(*backends.front())),
        rules_(options) {}

  Plan plan(Graph graph) const {
    if (options_.scales != nullptr) prepare_layers(graph, rewrites_for(options_));
    const bool may_quantize = options_.scales != nullptr && rules_.allows_eight_bits() &&
                              (options_.tactics_from == nullptr || has_eight_bit_layers(*options_.tactics_from));
    if (!may_quantize) return planner().plan(optimised(std::move(graph)));

    Graph floats = graph.clone();
    const std::vector<LayerChoice> choices = choose_layers(graph, pricing_, options_, sizes_.optimal);
    const std::optional<double> gain_us = optional_gain_us(choices);
    quantize_layers(graph, choices, options_);
    Plan quantized = planner().plan(optimised(std::move(graph)));
    // Estimates know nothing of the fusions that only floats have. Where they promise little, a race decides.
    const bool is_timed = method_for(options_) == Tuner::Method::TimeAndCheck && backends_.front()->is_tuned() &&
                          backends_.front()->device() != nullptr;
    if (!is_timed || !all_hold(quantized.conditions, sizes_.optimal) || !gain_us ||
        *gain_us > total_us(quantized) * kCertainGain)
      return quantized;
    Planner referee = planner();
    Plan wide = referee.plan(optimised(std::move(floats)));
    if (!referee.is_faster(wide, quantized)) return quantized;
    reporter_.notice("this network times faster without 8 bits here, so its layers stay wide");
    return wide;
  }

 private:
  Planner planner() const { return {backends_, symbols_, sizes_, options_, reporter_}; }

  /// Nothing if no layer is chosen, or one is demanded.
  std::optional<double> optional_gain_us(std::span<const LayerChoice> choices) const {
    std::optional<double> total;
    for (const LayerChoice& choice : choices) {
      if (!choice.is_chosen()) continue;
      if (rules_.demanded_of(*choice.layer)) return std::nullopt;
      total = total.value_or(0) + choice.gain_us;
    }
    return total;
  }

  Graph optimised(Graph graph) const {
    // Integer products have no other fast form.
    const auto multiplies_codes = [&](const Node& layer, DType codes) {
      return !is_float(layer.output()->dtype()) ||
             (is_eight_bit(rules_.demanded_of(layer).value_or(Precision::Int8)) &&
              pricing_.gain_us(layer, multiply_of_codes(is_float(codes)), sizes_.optimal).has_value());
    };
    optimize(graph, rewrites_for(options_), multiplies_codes);
    reporter_.progress("optimising", 1, 1);
    return graph;
  }

  std::span<const std::shared_ptr<Backend>> backends_;
  std::vector<SizeSymbol> symbols_;
  const PlanOptions& options_;
  const Reporter& reporter_;
  const TrialSizes sizes_;
  const Pricing& pricing_;
  const PrecisionRules rules_;
};

}  // namespace
}  // namespace builder

Plan build_plan(const Graph& graph, std::span<const std::shared_ptr<Backend>> backends, const PlanOptions& options,
                const Reporter& reporter) {
  ensure(!backends.empty(), "a plan needs a back end");
  if (options.effort < 0 || options.effort > builder::kHighestEffort)
    fail(ErrorKind::Usage, "effort {} is not one of 0 to {}", options.effort, builder::kHighestEffort);

  reporter.progress("optimising", 0, 1);
  std::vector<SizeSymbol> symbols = builder::ranges_for(graph, options.symbols);
  Graph specialised = builder::specialise(graph, symbols);
  std::erase_if(symbols, [](const SizeSymbol& symbol) { return symbol.min == symbol.max; });
  auto sizes = builder::TrialSizes::of(symbols, builder::conditions_of(specialised.nodes()));
  Plan plan =
      builder::Job(backends, std::move(symbols), std::move(sizes), options, reporter).plan(std::move(specialised));
  verify(plan);
  return plan;
}

}  // namespace eaves
