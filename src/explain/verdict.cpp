#include "explain/verdict.h"

#include <algorithm>

#include "explain/words.h"

namespace eaves::explain {
namespace {

/// Shares of the request's time from which a part gets a mention.
constexpr double kNotable = 0.03;
constexpr double kMajor = 0.2;

std::string time_and_floor(const Explanation& it) {
  return text("A request {} {}. No choice of kernels could do these steps in under {} on this device.",
              it.is_measured ? "takes" : "would take an estimated", duration(it.time_us), duration(it.floor_us));
}

std::string cause_of(Bound bound, const Explanation& it) {
  const Group group(it, bound);
  const std::string steps = counted(group.runs, "step");
  const double seconds = 1e-6 * group.time_us;
  switch (bound) {
    case Bound::Arithmetic:
      return text("{} at {} of the device's peak rate. {}", steps, percent(group.floor_us, group.time_us),
                  4 * group.floor_us > group.time_us
                      ? "Only fewer operations or a faster type of number help much there"
                      : "Their shapes suit the kernels badly, or something else is using the device");
    case Bound::Memory:
      return text("{} waiting for {} of data, mostly {}, at {}", steps, amount(group.bytes, "B"),
                  2 * group.weight_bytes > group.bytes ? "weights" : "activations",
                  amount(group.bytes / seconds, "B/s"));
    case Bound::Launches:
      return text("{} so short ({} each) that starting is most of the work", steps,
                  duration(group.time_us / static_cast<double>(group.runs)));
    case Bound::Parallelism:
      return text("{} too small to keep {} processors busy, at {} of what the device could do", steps,
                  it.limits.processors, percent(group.floor_us, group.time_us));
    case Bound::Host: return text("{} for which the host computes, or reads a result to decide what comes next", steps);
    case Bound::Transfer: break;
  }
  return text("{} copying {} between the device and the host", steps, amount(group.bytes, "B"));
}

void add_bounds(const Explanation& it, std::vector<std::string>& lines) {
  auto bounds = kBounds;
  std::ranges::stable_sort(bounds, std::greater(), [&](Bound bound) { return it.time_us_in(bound); });
  for (const Bound bound : bounds) {
    const double us = it.time_us_in(bound);
    if (bound == bounds.front())
      lines.push_back(text("It is bound by {}: {} of the time goes to {}.", phrase_for(bound), percent(us, it.time_us),
                           cause_of(bound, it)));
    else if (us >= kMajor * it.time_us)
      lines.push_back(
          text("Another {} is bound by {}: {}.", percent(us, it.time_us), phrase_for(bound), cause_of(bound, it)));
  }
}

void add_size(const Explanation& it, std::vector<std::string>& lines) {
  if (it.flops == 0 || it.parameters == 0) return;
  const double uses = it.flops / 2 / static_cast<double>(it.parameters);
  lines.push_back(text("It does {} with {} parameters{}.", amount(it.flops, "FLOP"),
                       many(static_cast<double>(it.parameters)),
                       uses < 2 ? "" : text(", so it uses each about {} times", many(uses))));
}

void add_phases(const Explanation& it, std::vector<std::string>& lines) {
  const auto part = [&](Phase phase) {
    return text("{} ({})", duration(it.time_us_in(phase)), percent(it.time_us_in(phase), it.time_us));
  };
  if (it.time_us_in(Phase::Before) + it.time_us_in(Phase::After) >= 2 * kNotable * it.time_us)
    lines.push_back(text("Before the network it spends {}, in it {}, and after it {}.", part(Phase::Before),
                         part(Phase::Network), part(Phase::After)));
}

void add_slowest(const Explanation& it, std::vector<std::string>& lines) {
  const ExplainedStep& step = *std::ranges::max_element(it.steps, {}, &ExplainedStep::time_us);
  if (it.steps.size() * kMajor > 2 && step.time_us >= kMajor * it.time_us)
    lines.push_back(text("One step takes {}: '{}' ({}), which is bound by {}.", percent(step.time_us, it.time_us),
                         step.name, step.operators, phrase_for(step.bound)));
}

void add_conversion(const Explanation& it, std::vector<std::string>& lines) {
  const int64_t on_host = std::ranges::count(it.nodes, Fate::Host, &ExplainedNode::fate);
  const std::string nodes = counted(std::ssize(it.nodes), "node");
  if (on_host == 0)
    lines.push_back(text("All of the model was converted: its {} became {}.", nodes, counted(it.launches, "kernel")));
  else
    lines.push_back(
        text("Of its {}, {} {} left to the host, which with its transfers takes {} of the time. The rest became {}.",
             nodes, grouped(on_host), on_host == 1 ? "is" : "are",
             percent(it.time_us_in(Bound::Host) + it.time_us_in(Bound::Transfer), it.time_us),
             counted(it.launches, "kernel")));
}

void add_remainder(const Explanation& it, std::vector<std::string>& lines) {
  double outside_us = it.time_us;
  for (const ExplainedStep& step : it.steps) outside_us -= step.time_us;
  if (outside_us >= kMajor / 2 * it.time_us)
    lines.push_back(text("{} lie outside the steps, in starting the request.", duration(outside_us)));
}

}  // namespace

Group::Group(const Explanation& explanation, Bound bound) {
  for (const ExplainedStep& step : explanation.steps) {
    if (step.bound != bound) continue;
    runs += std::ssize(step.runs);
    time_us += step.time_us;
    floor_us += step.floor_us;
    bytes += step.bytes;
    weight_bytes += step.weight_bytes;
  }
}

std::vector<std::string> verdict_on(const Explanation& explanation) {
  std::vector<std::string> lines = {time_and_floor(explanation)};
  if (explanation.steps.empty()) return lines;
  for (const auto add : {add_bounds, add_remainder, add_slowest, add_phases, add_size, add_conversion})
    add(explanation, lines);
  if (explanation.baseline) lines.push_back(gain_over_baseline(explanation));
  return lines;
}

std::string gain_over_baseline(const Explanation& it) {
  const Explanation::Baseline& baseline = it.baseline.value();
  double products_us = 0;
  for (const ExplainedStep& step : it.steps)
    if (step.own_flops > 0 && (step.bound == Bound::Arithmetic || step.bound == Bound::Memory))
      products_us += step.time_us;
  return text(
      "With one kernel a node it takes {}, so optimising gains {}: it spares {} and {} of traffic. {} of the "
      "baseline's time is layers that are busy either way.",
      duration(baseline.time_us), times(baseline.time_us / it.time_us),
      counted(std::max<int64_t>(baseline.launches - it.launches, 0), "launch"),
      amount(std::max(baseline.bytes - it.bytes, 0.0), "B"),
      percent(std::min(products_us, baseline.time_us), baseline.time_us));
}

}  // namespace eaves::explain
