// versus() and sweep(): what tells explanations apart.
#include <algorithm>

#include "base/fail.h"
#include "explain/verdict.h"
#include "explain/words.h"

namespace eaves {
namespace explain {
namespace {

/// A ratio under this is no difference to speak of.
constexpr double kSame = 1.05;

std::string shapes_of(const Explanation& it) {
  return join(it.inputs, ", ", [](const Explanation::Input& input) { return spelled(input.shape); });
}

/// Two cases of one model are known by what differs.
void tell_apart(Explanation& first, Explanation& second) {
  if (first.title != second.title) return;
  const auto mark = [&](const auto& trait) {
    if (trait(first) == trait(second)) return;
    for (Explanation* it : {&first, &second}) it->title += text(" {}", trait(*it));
  };
  mark([](const Explanation& it) { return "on " + it.device_name; });
  mark([](const Explanation& it) { return "in " + label_of(it.precision); });
  mark([](const Explanation& it) { return "at " + shapes_of(it); });
  if (first.title != second.title) return;
  first.title += " (first)";
  second.title += " (second)";
}

double rate_of(const Explanation& it) { return it.flops / it.time_us * 1e6; }
double uses_of(const Explanation& it) { return it.flops / 2 / static_cast<double>(it.parameters); }

std::string on_work(const Explanation& slow, const Explanation& fast) {
  const std::string counts = text("{} against {}", amount(slow.flops, "FLOP"), amount(fast.flops, "FLOP"));
  if (slow.flops > kSame * fast.flops)
    return text("It does {} the operations: {}.", times(slow.flops / fast.flops), counts);
  if (fast.flops > kSame * slow.flops)
    return text("Operations are not the reason, since {} does {} as many. But it does them at {}, and {} at only {}.",
                fast.title, times(fast.flops / slow.flops), amount(rate_of(fast), "FLOP/s"), slow.title,
                amount(rate_of(slow), "FLOP/s"));
  return text("Both do {}, so the difference is in the rate: {} against {}.", amount(slow.flops, "FLOP"),
              amount(rate_of(slow), "FLOP/s"), amount(rate_of(fast), "FLOP/s"));
}

/// For those who expect the smaller file to be the faster one.
std::optional<std::string> on_parameters(const Explanation& a, const Explanation& b) {
  const auto& [small, large] =
      std::minmax(a, b, [](const Explanation& x, const Explanation& y) { return x.parameters < y.parameters; });
  if (small.parameters == 0 || large.parameters < 2 * small.parameters || small.flops <= large.flops)
    return std::nullopt;
  return text(
      "Parameters do not measure work. {} has {} of them against {}, but uses each {} times against {}: a convolution "
      "applies its weights at every pixel, so large images cost operations and no parameters.",
      small.title, many(static_cast<double>(small.parameters)), many(static_cast<double>(large.parameters)),
      many(uses_of(small)), many(uses_of(large)));
}

std::string on_bounds(const Explanation& slow, const Explanation& fast) {
  const auto extra_us = [&](Bound bound) { return slow.time_us_in(bound) - fast.time_us_in(bound); };
  auto bounds = kBounds;
  std::ranges::stable_sort(bounds, std::greater(), extra_us);
  std::vector<std::string> parts;
  for (const Bound bound : bounds)
    if (bound == bounds.front() || extra_us(bound) > 0.25 * extra_us(bounds.front()))
      parts.push_back(text("{} ({} in {}, against {})", phrase_for(bound), duration(slow.time_us_in(bound)),
                           counted(Group(slow, bound).runs, "step"),
                           fast.time_us_in(bound) > 0 ? duration(fast.time_us_in(bound)) : "none"));
  return text("{} loses its time to {}.", slow.title, listed(parts));
}

/// The baseline has no interpreter. A framework's runs while the GPU works, so long kernels hide it and short ones not.
std::optional<std::string> on_frameworks(const std::vector<Explanation>& cases) {
  const auto has_gpu_kernels = [](const Explanation& it) {
    return it.device.starts_with("cuda") && it.baseline->launches > 0;
  };
  if (!std::ranges::all_of(cases, has_gpu_kernels)) return std::nullopt;
  const auto kernel_us = [](const Explanation& it) {
    return it.baseline->time_us / static_cast<double>(it.baseline->launches);
  };
  const auto [brief, lengthy] = std::ranges::minmax_element(cases, {}, kernel_us);
  if (kernel_us(*lengthy) < 2 * kernel_us(*brief)) return std::nullopt;
  return text(
      "A framework also spends time of its own on each node. The GPU waits for what exceeds {} at {}, but only for "
      "what exceeds {} at {}. So over a framework, the first stands to gain more.",
      duration(kernel_us(*brief)), brief->title, duration(kernel_us(*lengthy)), lengthy->title);
}

/// Where optimising gains most and least, and why.
void add_gains(const std::vector<Explanation>& cases, std::vector<std::string>& lines) {
  if (!std::ranges::all_of(cases, [](const Explanation& it) { return it.baseline.has_value(); })) return;
  const auto gain_of = [](const Explanation& it) { return it.baseline->time_us / it.time_us; };
  const auto [least, most] = std::ranges::minmax_element(cases, {}, gain_of);
  lines.push_back(text("{}: {}", most->title, gain_over_baseline(*most)));
  if (least != most) lines.push_back(text("{}: {}", least->title, gain_over_baseline(*least)));
  if (gain_of(*most) > 1.15 * gain_of(*least) && least->flops > most->flops)
    lines.emplace_back(
        "A spared launch is worth the same at any size, and the layers' own work cannot be fused away. So the gain "
        "shrinks as that work grows.");
  if (const std::optional<std::string> line = on_frameworks(cases)) lines.push_back(*line);
}

std::vector<std::string> verdict_between(const std::vector<Explanation>& cases) {
  const auto& [fast, slow] =
      std::minmax(cases[0], cases[1], [](const Explanation& a, const Explanation& b) { return a.time_us < b.time_us; });
  const std::string figures = text("{} against {}{}", duration(slow.time_us), duration(fast.time_us),
                                   slow.is_measured && fast.is_measured ? "" : ", by estimate");
  const bool differ = slow.time_us > kSame * fast.time_us;
  std::vector<std::string> lines = {
      differ
          ? text("{} takes {} as long as {}: {}.", slow.title, times(slow.time_us / fast.time_us), fast.title, figures)
          : text("{} and {} take about as long: {}.", slow.title, fast.title, figures)};
  if (differ && slow.flops > 0 && fast.flops > 0) lines.push_back(on_work(slow, fast));
  if (const std::optional<std::string> line = on_parameters(slow, fast)) lines.push_back(*line);
  if (differ) lines.push_back(on_bounds(slow, fast));

  const bool is_underused = slow.bound == Bound::Launches || slow.bound == Bound::Parallelism;
  if (is_underused && fast.flops > 1.5 * slow.flops)
    lines.push_back(
        text("So {} leaves most of this device idle. On a smaller one, or in larger batches, the operations decide and "
             "the order turns round.",
             slow.title));
  if (slow.device_name != fast.device_name)
    lines.push_back(text("They run on different devices: {} and {}.", slow.device_name, fast.device_name));
  else if (slow.precision != fast.precision)
    lines.push_back(text("Their precisions differ: {} and {}.", label_of(slow.precision), label_of(fast.precision)));
  add_gains(cases, lines);
  return lines;
}

std::string on_changes_of_bound(const std::vector<Explanation>& cases) {
  std::vector<std::string> stretches;
  for (auto first = cases.begin(); first != cases.end();) {
    const auto end = std::find_if(first, cases.end(), [&](const Explanation& it) { return it.bound != first->bound; });
    stretches.push_back(
        text("by {} {}", phrase_for(first->bound),
             end - first == 1 ? "at " + first->title : text("from {} to {}", first->title, end[-1].title)));
    first = end;
  }
  return text("It is bound {}.", listed(stretches));
}

std::vector<std::string> verdict_over(const std::vector<Explanation>& cases) {
  std::vector<std::string> lines = {on_changes_of_bound(cases)};
  const Explanation& first = cases.front();
  const Explanation& last = cases.back();
  if (first.flops > 0 && last.flops > kSame * first.flops)
    lines.push_back(text("At {} it does {} the operations of {}, in {} the time.", last.title,
                         times(last.flops / first.flops), first.title, times(last.time_us / first.time_us)));
  add_gains(cases, lines);
  return lines;
}

}  // namespace
}  // namespace explain

Comparison versus(Explanation first, Explanation second) {
  explain::tell_apart(first, second);
  Comparison comparison{.title = text("{} versus {}", first.title, second.title)};
  comparison.cases.push_back(std::move(first));
  comparison.cases.push_back(std::move(second));
  comparison.verdict = explain::verdict_between(comparison.cases);
  return comparison;
}

Comparison sweep(std::vector<std::pair<std::string, Explanation>> cases) {
  if (cases.empty()) fail(ErrorKind::Usage, "a sweep needs a case at least");
  Comparison comparison{.title = cases.front().second.title, .is_sweep = true};
  for (auto& [setting, explanation] : cases) comparison.cases.emplace_back(std::move(explanation)).title = setting;
  comparison.verdict = explain::verdict_over(comparison.cases);
  return comparison;
}

}  // namespace eaves
