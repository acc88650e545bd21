// The reports as plain text. Every name passes through printable(), in a table or a paragraph.
#include <algorithm>
#include <numeric>

#include "base/names.h"
#include "base/table.h"
#include "explain/verdict.h"
#include "explain/words.h"

namespace eaves {
namespace explain {
namespace {

using Row = std::vector<std::string>;

constexpr size_t kWidth = 108;
constexpr size_t kBriefRows = 10;

/// Wrapped, with `lead` before the first line and as many spaces before the others.
std::string paragraph(std::string_view words, std::string_view lead = "  - ") {
  const std::string shown = printable(words);
  std::string lines(lead);
  size_t column = lead.size();
  for (size_t start = 0, end = 0; start < shown.size(); start = end + 1) {
    end = std::min(shown.find(' ', start), shown.size());
    const std::string_view word = std::string_view(shown).substr(start, end - start);
    if (start > 0 && column + 1 + word.size() > kWidth) {
      lines.append("\n").append(lead.size(), ' ');
      column = lead.size();
    } else if (start > 0) {
      lines += ' ';
      ++column;
    }
    lines += word;
    column += word.size();
  }
  return lines + "\n";
}

std::string paragraphs(const std::vector<std::string>& all) {
  return join(all, "", [](const std::string& words) { return paragraph(words); });
}

std::string table(std::string_view alignment, std::vector<Row> rows) {
  for (Row& row : rows) row[0].insert(0, "  ");
  return format_table(alignment, std::move(rows)) + "\n";
}

/// The end of a name says most.
std::string shortened(const std::string& name, Detail detail) {
  constexpr size_t kMost = 40;
  if (detail == Detail::Full || name.size() <= kMost) return name;
  size_t start = name.size() - (kMost - 3);
  while (start < name.size() && (name[start] & 0xc0) == 0x80) ++start;
  return "..." + name.substr(start);
}

std::string shapes_of(const Explanation& it) {
  constexpr size_t kMostInputs = 4;
  std::vector<std::string> inputs;
  for (const Explanation::Input& input : std::span(it.inputs).first(std::min(it.inputs.size(), kMostInputs)))
    inputs.push_back(text("{} {}{}", input.name, spelled(input.shape), input.is_generated ? " (generated)" : ""));
  if (it.inputs.size() > kMostInputs) inputs.push_back(text("{} more", it.inputs.size() - kMostInputs));
  return listed(inputs);
}

std::string device_of(const Explanation& it) {
  return it.device_name + (it.is_measured ? "" : " (not here: all times are estimates)");
}

std::string heading(const Explanation& it) {
  return paragraph(text("{} on {}, in {}{}{}", it.title, device_of(it), label_of(it.precision),
                        it.inputs.empty() ? "" : ", with ", shapes_of(it)),
                   "");
}

std::string advice_section(const Explanation& it) {
  if (it.advice.empty())
    return "\nWhat to try\n  No setting would make it much faster. Only a smaller model or input, or a faster device, "
           "would.\n";
  std::string section = "\nWhat to try\n";
  int rank = 0;
  for (const Advice& advice : it.advice) {
    const std::string saving = advice.saves_us > 0 ? text("Saves {}. ", duration(advice.saves_us)) : "";
    section += paragraph(saving + advice.text, text("  {}. ", ++rank));
    if (!advice.command.empty()) section += text("       {}\n", printable(advice.command));
  }
  return section;
}

std::string bounds_section(const Explanation& it) {
  constexpr double kBar = 40;
  std::vector<Row> rows = {{"bound by", "steps", "time", "share", "floor", ""}};
  for (const Bound bound : kBounds) {
    const Group group(it, bound);
    if (group.runs == 0) continue;
    rows.push_back({std::string(phrase_for(bound)), grouped(group.runs), duration(group.time_us),
                    percent(group.time_us, it.time_us), duration(group.floor_us),
                    std::string(static_cast<size_t>(std::lround(kBar * group.time_us / it.time_us)), '#')});
  }
  return "\nWhere the time goes\n" + table("<>>>><", rows);
}

std::string steps_section(const Explanation& it, Detail detail) {
  std::vector<size_t> order(it.steps.size());
  std::iota(order.begin(), order.end(), 0);
  const bool is_all = detail == Detail::Full || order.size() <= kBriefRows;
  if (!is_all) {
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return it.steps[i].time_us; });
    order.resize(kBriefRows);
  }
  constexpr int kErrorColumn = 7;
  std::vector<Row> rows = {
      {"step", "time", "floor", "bound", "operations", "bytes", "type", "tactic", "node", "operators"}};
  const bool has_errors =
      std::ranges::any_of(it.steps, [](const ExplainedStep& step) { return step.error.has_value(); });
  if (has_errors) rows[0].insert(rows[0].begin() + kErrorColumn, "error");
  if (detail == Detail::Full) rows[0].insert(rows[0].end(), {"result", "candidate"});
  for (const size_t i : order) {
    const ExplainedStep& step = it.steps[i];
    rows.push_back({std::to_string(i), duration(step.time_us), duration(step.floor_us),
                    std::string(to_string(step.bound)), amount(step.flops, "FLOP"), amount(step.bytes, "B"),
                    std::string(to_string(step.precision)), step.tactic, shortened(step.name, detail), step.operators});
    if (has_errors)
      rows.back().insert(rows.back().begin() + kErrorColumn, step.error ? text("{:.2g}", *step.error) : "");
    if (detail == Detail::Full) rows.back().insert(rows.back().end(), {step.result, step.candidate});
  }
  return (is_all ? "\nSteps\n"
                 : text("\nThe {} slowest of {} (--all lists every step and node)\n", kBriefRows,
                        counted(std::ssize(it.steps), "step"))) +
         table(">>><>><<<<<<<", rows);
}

/// Such as "53 Conv, 49 Relu, ...".
std::string commonest(const std::map<std::string, int64_t>& counts) {
  constexpr size_t kMost = 3;
  std::vector<std::pair<std::string, int64_t>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<std::string, int64_t>::second);
  return join(std::span(ranked).first(std::min(ranked.size(), kMost)), ", ",
              [](const auto& entry) { return text("{} {}", grouped(entry.second), entry.first); }) +
         (ranked.size() > kMost ? ", ..." : "");
}

std::string nodes_section(const Explanation& it, Detail detail) {
  std::map<std::pair<Fate, std::string>, std::map<std::string, int64_t>> groups;
  for (const ExplainedNode& node : it.nodes) ++groups[{node.fate, node.reason}][node.op];
  std::vector<Row> rows;
  for (const auto& [key, operators] : groups) {
    int64_t count = 0;
    for (const auto& [op, number] : operators) count += number;
    rows.push_back({grouped(count), std::string(to_string(key.first)), key.second, commonest(operators)});
  }
  std::string section = text("\nWhat became of its {}\n{}", counted(std::ssize(it.nodes), "node"), table("><<<", rows));

  rows = {{"fate", "step", "operator", "node"}};
  for (const ExplainedNode& node : it.nodes)
    if (detail == Detail::Full || (node.fate == Fate::Host && rows.size() <= kBriefRows))
      rows.push_back(
          {std::string(to_string(node.fate)), node.step ? std::to_string(*node.step) : "", node.op, node.name});
  return rows.size() == 1 ? section : section + "\n" + table("<><<", rows);
}

std::string fusions_section(const Explanation& it, Detail detail) {
  std::map<std::string, std::vector<size_t>> by_reason;
  for (size_t i = 0; i < it.steps.size(); ++i)
    if (!it.steps[i].unfused.empty()) by_reason[it.steps[i].unfused].push_back(i);
  std::vector<std::pair<std::string, std::vector<size_t>>> ranked(by_reason.begin(), by_reason.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.second.size(); });
  std::vector<Row> rows;
  for (const auto& [reason, steps] : ranked) {
    const size_t shown = detail == Detail::Full ? steps.size() : std::min<size_t>(steps.size(), 4);
    rows.push_back({grouped(std::ssize(steps)), reason,
                    text("{} {}{}", steps.size() == 1 ? "step" : "steps", join(std::span(steps).first(shown), ", "),
                         shown < steps.size() ? ", ..." : "")});
  }
  return rows.empty() ? "" : "\nWhy a step is not fused with the one before it\n" + table("><<", rows);
}

std::string limits_section(const Limits& limits) {
  std::vector<std::string> rates;
  for (const auto& [type, rate] : {std::pair("FP32", limits.fp32_flops_per_s),
                                   {"TF32", limits.tf32_flops_per_s},
                                   {"FP16", limits.fp16_flops_per_s},
                                   {"BF16", limits.bf16_flops_per_s},
                                   {"INT8", limits.int8_flops_per_s},
                                   {"FP8", limits.fp8_flops_per_s}})
    if (rate > 0) rates.push_back(text("{} {}", type, amount(rate, "FLOP/s")));
  for (const Limits::Memory& memory : limits.memories)
    rates.push_back(text("{} {}", memory.name, amount(memory.bytes_per_s, "B/s")));
  if (limits.transfer_bytes_per_s > 0) rates.push_back("transfers " + amount(limits.transfer_bytes_per_s, "B/s"));
  rates.push_back("a launch " + duration(limits.launch_us));
  return text("\nThe device's limits, {}\n{}", limits.is_measured ? "as measured" : "estimated from published figures",
              paragraph(join(rates, ", "), "  "));
}

std::string versus_table(const std::vector<Explanation>& cases) {
  std::vector<Row> rows;
  const auto add = [&](std::string title, const std::function<std::string(const Explanation&)>& cell) {
    rows.push_back({std::move(title)});
    for (const Explanation& it : cases) rows.back().push_back(cell(it));
  };
  add("", [](const Explanation& it) { return it.title; });
  add("device", [](const Explanation& it) { return it.device_name; });
  add("precision", [](const Explanation& it) { return std::string(to_string(it.precision)); });
  add("input", [](const Explanation& it) { return it.inputs.empty() ? "" : spelled(it.inputs[0].shape); });
  add("parameters", [](const Explanation& it) { return many(static_cast<double>(it.parameters)); });
  add("operations", [](const Explanation& it) { return amount(it.flops, "FLOP"); });
  add("data moved", [](const Explanation& it) { return amount(it.bytes, "B"); });
  add("kernels", [](const Explanation& it) { return grouped(it.launches); });
  add("floor", [](const Explanation& it) { return duration(it.floor_us); });
  add("time", [](const Explanation& it) { return duration(it.time_us) + (it.is_measured ? "" : ", estimated"); });
  for (const Bound bound : kBounds)
    if (std::ranges::any_of(cases, [&](const Explanation& it) { return it.time_us_in(bound) > 0; }))
      add(text("  {}", phrase_for(bound)), [&](const Explanation& it) { return duration(it.time_us_in(bound)); });
  if (std::ranges::any_of(cases, [](const Explanation& it) { return it.baseline.has_value(); }))
    add("one kernel a node", [](const Explanation& it) { return it.baseline ? duration(it.baseline->time_us) : ""; });
  return table("<" + std::string(cases.size(), '>'), rows);
}

std::string sweep_table(const std::vector<Explanation>& cases) {
  std::vector<Row> rows = {
      {"", "operations", "floor", "time", "bound by", "kernels", "one kernel a node", "kernels", "gain"}};
  for (const Explanation& it : cases) {
    rows.push_back({it.title, amount(it.flops, "FLOP"), duration(it.floor_us), duration(it.time_us),
                    text("{} ({})", phrase_for(it.bound), percent(it.time_us_in(it.bound), it.time_us)),
                    grouped(it.launches)});
    if (it.baseline)
      rows.back().insert(rows.back().end(), {duration(it.baseline->time_us), grouped(it.baseline->launches),
                                             text("{:.2f}", it.baseline->time_us / it.time_us)});
  }
  return table("<>>><>>>>", rows);
}

std::string without_last_newline(std::string lines) {
  lines.pop_back();
  return lines;
}

}  // namespace
}  // namespace explain

std::string to_string(const Explanation& explanation, Detail detail) {
  using namespace explain;
  return without_last_newline(heading(explanation) + paragraphs(explanation.verdict) + advice_section(explanation) +
                              bounds_section(explanation) + steps_section(explanation, detail) +
                              nodes_section(explanation, detail) + fusions_section(explanation, detail) +
                              limits_section(explanation.limits));
}

std::string to_string(const Comparison& comparison) {
  using namespace explain;
  const Explanation& first = comparison.cases.at(0);
  const std::string title =
      comparison.is_sweep ? text("{} on {}", comparison.title, device_of(first)) : comparison.title;
  return without_last_newline(paragraph(title, "") + paragraphs(comparison.verdict) + "\n" +
                              (comparison.is_sweep ? sweep_table(comparison.cases) : versus_table(comparison.cases)));
}

}  // namespace eaves
