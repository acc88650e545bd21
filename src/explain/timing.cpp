// time_steps(): from events or estimates to each step's time, floor and bound.
#include <algorithm>

#include "explain/ledger.h"
#include "explain/sharing.h"

namespace eaves::explain {
namespace {

/// A wait of the host for the device, and the launch after it.
constexpr double kRoundTripUs = 10;
/// What a kernel costs more when it is launched by itself.
constexpr double kSeparateLaunchUs = 2;

Floor floor_for(const Entry& entry, const Limits& limits) {
  if (entry.kind == Entry::Kind::Kernel) return floor_of(entry.work, limits);
  if (entry.kind != Entry::Kind::Transfer || limits.transfer_bytes_per_s == 0) return {};
  return {.memory_us = 1e6 * entry.work.activation_bytes / limits.transfer_bytes_per_s, .memory = "bus"};
}

struct Occurrence {
  size_t step;
  ExplainedStep::Run run;
};

/// A step starts when it has been launched and those that it waits for have ended.
std::vector<Occurrence> from_events(const Ledger& ledger, std::span<const Tracer::Event> events) {
  std::unordered_map<const Step*, size_t> places;
  for (size_t i = 0; i < ledger.entries.size(); ++i) places[ledger.entries[i].step] = i;

  std::vector<Occurrence> occurrences;
  std::vector<std::optional<double>> ends_us(ledger.steps.size());
  double latest_us = 0;
  for (const auto& [step, span] : events) {
    const size_t place = places.at(step);
    double start_us = span.start_us;
    for (const size_t earlier : ledger.steps[place].after) {
      if (ledger.entries[earlier].kind == Entry::Kind::Pause && !ends_us[earlier]) {
        ends_us[earlier] = std::max(span.start_us, latest_us);
        occurrences.push_back({earlier, {latest_us, latest_us, *ends_us[earlier]}});
      }
      if (ledger.entries[place].kind != Entry::Kind::Control)
        start_us = std::max(start_us, ends_us[earlier].value_or(0));
    }
    occurrences.push_back({place, {span.start_us, std::min(start_us, span.end_us), span.end_us}});
    ends_us[place] = span.end_us;
    latest_us = std::max(latest_us, span.end_us);
  }
  return occurrences;
}

/// One step after another, each once.
std::vector<Occurrence> from_estimates(const Ledger& ledger, const Subject& subject) {
  const double extra_us = subject.stages.front()->is_baseline ? kSeparateLaunchUs : 0;
  std::vector<Occurrence> occurrences;
  double now_us = 0;
  for (const Entry& entry : ledger.entries) {
    const Floor floor = floor_for(entry, subject.limits);
    const double floor_us = std::max(floor.us(), floor.refetch_us);
    const bool computes = entry.kind == Entry::Kind::Kernel || entry.kind == Entry::Kind::Fallback;
    const double us = computes ? std::max(entry.step->time_us, floor_us + subject.limits.launch_us) + extra_us
                               : floor_us + kRoundTripUs;
    occurrences.push_back({occurrences.size(), {now_us, now_us, now_us + us}});
    now_us += us;
  }
  return occurrences;
}

}  // namespace

void time_steps(Ledger& ledger, const Subject& subject) {
  const Limits& limits = subject.limits;
  const std::vector<Occurrence> occurrences =
      subject.measurement ? from_events(ledger, subject.measurement->events) : from_estimates(ledger, subject);
  std::vector<Claim> claims;
  for (const auto& [step, run] : occurrences) {
    const Entry& entry = ledger.entries[step];
    claims.push_back({run, floor_for(entry, limits).us(), entry.kind == Entry::Kind::Control});
  }
  const std::vector<double> shares = share_time(claims, limits.launch_us);
  for (size_t i = 0; i < occurrences.size(); ++i) {
    ExplainedStep& step = ledger.steps[occurrences[i].step];
    step.runs.push_back(occurrences[i].run);
    step.time_us += shares[i];
    step.floor_us += claims[i].floor_us;
  }

  for (size_t i = 0; i < ledger.steps.size(); ++i) {
    ExplainedStep& step = ledger.steps[i];
    const Entry& entry = ledger.entries[i];
    const Floor floor = floor_for(entry, limits);
    const auto runs = static_cast<double>(step.runs.size());
    step.flops = runs * entry.flops;
    step.own_flops = runs * entry.work.product_flops;
    step.weight_bytes = runs * entry.work.weight_bytes;
    step.bytes = runs * entry.work.activation_bytes + step.weight_bytes;
    step.arithmetic_us = runs * floor.arithmetic_us;
    step.memory_us = runs * floor.memory_us;
    step.memory = floor.memory;
    ledger.refetch_us += runs * floor.refetch_us;
    step.bound = entry.kind == Entry::Kind::Kernel     ? bound_of(step, runs * floor.refetch_us, limits)
                 : entry.kind == Entry::Kind::Transfer ? Bound::Transfer
                                                       : Bound::Host;
  }
}

}  // namespace eaves::explain
