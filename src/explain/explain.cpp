#include <algorithm>
#include <filesystem>

#include "explain/advice.h"
#include "explain/fates.h"
#include "explain/verdict.h"
#include "explain/words.h"
#include "ir/source_flops.h"

namespace eaves {
namespace explain {
namespace {

/// All but the nodes and the words.
Explanation figures_of(const Subject& subject, const Census& census, const Ledger& ledger) {
  const std::filesystem::path path(subject.source);
  Explanation figures{
      .title = path.empty() ? "model" : (path.has_filename() ? path : path.parent_path()).filename().string(),
      .device = subject.device,
      .device_name = subject.machine().name,
      .limits = subject.limits,
      .precision = subject.options.precision,
      .inputs = subject.inputs,
      .flops = source_flops(subject.network->graph, subject.sizes),
      .parameters = census.parameters(),
      .is_measured = subject.measurement.has_value(),
      .floor_us = std::max(floor_us_of(ledger.steps, subject.limits), ledger.refetch_us),
      .baseline = subject.baseline,
      .steps = ledger.steps};
  for (size_t i = 0; i < ledger.steps.size(); ++i) {
    if (ledger.entries[i].kind == Entry::Kind::Kernel) ++figures.launches;
    figures.bytes += ledger.steps[i].bytes;
    figures.time_us += ledger.steps[i].time_us;
  }
  if (subject.measurement) {
    figures.time_us = subject.measurement->time_us;
    figures.with_transfers_us = subject.measurement->with_transfers_us;
  }
  figures.bound = std::ranges::max(kBounds, {}, [&](Bound bound) { return figures.time_us_in(bound); });
  return figures;
}

Ledger ledger_of(const Subject& subject, const Census& census) {
  Ledger ledger = list_steps(subject, census);
  time_steps(ledger, subject);
  return ledger;
}

}  // namespace

Explanation explain(const Subject& subject) {
  const Census census(subject.network->graph, subject.sizes);
  const Ledger ledger = ledger_of(subject, census);
  Explanation explanation = figures_of(subject, census, ledger);
  explanation.nodes = fates_of(subject, census, ledger);
  explanation.advice = advise(subject, census, ledger, explanation);
  explanation.verdict = verdict_on(explanation);
  if (subject.questions > 0)
    explanation.verdict.push_back(
        text("The model's structure depends on its data, so each request first runs {} to settle it. That time is left "
             "out here.",
             counted(subject.questions, "smaller graph")));
  if (!subject.is_whole)
    explanation.verdict.emplace_back(
        "The model reads a size from data. What follows that is planned only in a run, and is left out here.");
  return explanation;
}

Explanation::Baseline as_baseline(const Subject& subject, const Reporter& reporter) {
  const Census census(subject.network->graph, subject.sizes);
  const Explanation figures = figures_of(subject, census, ledger_of(subject, census));
  for (const ExplainedStep& step : figures.steps)
    reporter.debug(text("baseline: {:9.2f} us, floor {:9.2f}: '{}' ({}) by {}, {}", step.time_us, step.floor_us,
                        step.name, step.operators, step.tactic, step.candidate));
  return {figures.time_us, figures.launches, figures.bytes, figures.bound};
}

}  // namespace explain

double Explanation::time_us_in(Bound which) const { return explain::Group(*this, which).time_us; }

double Explanation::time_us_in(Phase which) const {
  double total_us = 0;
  for (const ExplainedStep& step : steps) total_us += step.phase == which ? step.time_us : 0;
  return total_us;
}

}  // namespace eaves
