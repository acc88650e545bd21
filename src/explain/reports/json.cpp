// The three reports that are JSON: the plain one, the trace, and the page around it.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "explain/reports/page.h"
#include "explain/words.h"

namespace eaves {
namespace explain {
namespace {

using Json = nlohmann::ordered_json;

/// Nothing but ASCII comes out, so no name can steer a terminal. Bytes that are not UTF-8 become U+FFFD.
std::string dump(const Json& json, int indent) { return json.dump(indent, ' ', true, Json::error_handler_t::replace); }

template <class Items, class Convert>
Json list(const Items& items, const Convert& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json or_null(bool exists, const Json& value) { return exists ? value : Json(); }

/// An estimate is never called a measurement.
void set_time(Json& object, double us, bool is_measured) {
  object["measured_us"] = or_null(is_measured, us);
  if (!is_measured) object["estimated_us"] = us;
}

Json json_of(const Limits& limits) {
  return {{"is_measured", limits.is_measured},
          {"processors", limits.processors},
          {"fp32_flops_per_s", limits.fp32_flops_per_s},
          {"tf32_flops_per_s", or_null(limits.tf32_flops_per_s > 0, limits.tf32_flops_per_s)},
          {"fp16_flops_per_s", or_null(limits.fp16_flops_per_s > 0, limits.fp16_flops_per_s)},
          {"bf16_flops_per_s", or_null(limits.bf16_flops_per_s > 0, limits.bf16_flops_per_s)},
          {"int8_flops_per_s", or_null(limits.int8_flops_per_s > 0, limits.int8_flops_per_s)},
          {"fp8_flops_per_s", or_null(limits.fp8_flops_per_s > 0, limits.fp8_flops_per_s)},
          {"memories", list(limits.memories,
                            [](const Limits::Memory& memory) {
                              return Json{{"name", memory.name},
                                          {"bytes", or_null(memory.bytes > 0, memory.bytes)},
                                          {"bytes_per_s", memory.bytes_per_s}};
                            })},
          {"launch_us", limits.launch_us},
          {"transfer_bytes_per_s", or_null(limits.transfer_bytes_per_s > 0, limits.transfer_bytes_per_s)}};
}

Json json_of(const ExplainedStep& step, bool is_measured) {
  Json json = {{"name", step.name},
               {"operators", step.operators},
               {"source_nodes", step.source_nodes},
               {"result", step.result},
               {"after", step.after},
               {"unfused", or_null(!step.unfused.empty(), step.unfused)},
               {"phase", to_string(step.phase)},
               {"device", step.device},
               {"tactic", step.tactic},
               {"candidate", step.candidate},
               {"precision", to_string(step.precision)},
               {"error", or_null(step.error.has_value(), step.error.value_or(0))},
               {"tasks", step.tasks},
               {"flops", step.flops},
               {"own_flops", step.own_flops},
               {"bytes", step.bytes},
               {"weight_bytes", step.weight_bytes},
               {"arithmetic_us", step.arithmetic_us},
               {"memory_us", step.memory_us},
               {"memory", step.memory},
               {"floor_us", step.floor_us}};
  set_time(json, step.time_us, is_measured);
  json["bound"] = to_string(step.bound);
  json["runs"] = list(step.runs, [](const ExplainedStep::Run& run) {
    return Json{{"launch_us", run.launch_us}, {"start_us", run.start_us}, {"end_us", run.end_us}};
  });
  return json;
}

Json json_of(const ExplainedNode& node) {
  return {{"name", node.name},
          {"op", node.op},
          {"inputs", node.inputs},
          {"flops", node.flops},
          {"fate", to_string(node.fate)},
          {"reason", node.reason},
          {"step", or_null(node.step.has_value(), node.step.value_or(0))}};
}

Json json_of(const Explanation& it) {
  Json json = {{"title", it.title},
               {"device", it.device},
               {"device_name", it.device_name},
               {"precision", to_string(it.precision)},
               {"inputs", list(it.inputs,
                               [](const Explanation::Input& input) {
                                 return Json{{"name", input.name},
                                             {"dtype", to_string(input.dtype)},
                                             {"shape", input.shape},
                                             {"generated", input.is_generated}};
                               })},
               {"verdict", it.verdict},
               {"flops", it.flops},
               {"parameters", it.parameters},
               {"bytes", it.bytes},
               {"launches", it.launches},
               {"floor_us", it.floor_us}};
  set_time(json, it.time_us, it.is_measured);
  json["with_transfers_us"] = or_null(it.with_transfers_us > 0, it.with_transfers_us);
  json["bound"] = to_string(it.bound);
  for (const Bound bound : kBounds) json["us_by_bound"][std::string(to_string(bound))] = it.time_us_in(bound);
  for (const Phase phase : kPhases) json["us_by_phase"][std::string(to_string(phase))] = it.time_us_in(phase);
  json["baseline"] = nullptr;
  if (it.baseline) {
    json["baseline"] = {
        {"launches", it.baseline->launches}, {"bytes", it.baseline->bytes}, {"bound", to_string(it.baseline->bound)}};
    set_time(json["baseline"], it.baseline->time_us, it.is_measured);
  }
  json["advice"] = list(it.advice, [](const Advice& advice) {
    return Json{{"kind", advice.kind},
                {"text", advice.text},
                {"command", or_null(!advice.command.empty(), advice.command)},
                {"saves_us", or_null(advice.saves_us > 0, advice.saves_us)}};
  });
  json["limits"] = json_of(it.limits);
  json["steps"] = list(it.steps, [&](const ExplainedStep& step) { return json_of(step, it.is_measured); });
  json["nodes"] = list(it.nodes, [](const ExplainedNode& node) { return json_of(node); });
  return json;
}

Json json_of(const Comparison& comparison) {
  return {{"kind", comparison.is_sweep ? "sweep" : "versus"},
          {"title", comparison.title},
          {"verdict", comparison.verdict},
          {"cases", list(comparison.cases, [](const Explanation& it) { return json_of(it); })}};
}

std::string page_around(const Json& report) {
  constexpr std::string_view kPlace = "{{report}}";
  // Within a script element, only a '<' can start anything that is not text.
  std::string data;
  for (const char letter : dump(report, -1)) {
    if (letter == '<')
      data += "\\u003c";
    else
      data += letter;
  }
  std::string page(page_template());
  return page.replace(page.find(kPlace), kPlace.size(), data);
}

/// Each explanation is a process, whose steps take the first lane that is free.
void add_trace(Json& events, const Explanation& it, size_t process) {
  const auto name = [&](const char* what, size_t lane, const std::string& title) {
    events.push_back({{"ph", "M"}, {"name", what}, {"pid", process}, {"tid", lane}, {"args", {{"name", title}}}});
  };
  name("process_name", 0, text("{} on {}{}", it.title, it.device_name, it.is_measured ? "" : " (estimated)"));

  std::vector<std::pair<const ExplainedStep*, ExplainedStep::Run>> runs;
  for (const ExplainedStep& step : it.steps)
    for (const ExplainedStep::Run& run : step.runs) runs.emplace_back(&step, run);
  std::ranges::stable_sort(runs, {}, [](const auto& entry) { return entry.second.start_us; });

  std::vector<double> lane_ends_us;
  for (const auto& [step, run] : runs) {
    const size_t lane =
        std::ranges::find_if(lane_ends_us, [start_us = run.start_us](double end_us) { return end_us <= start_us; }) -
        lane_ends_us.begin();
    if (lane == lane_ends_us.size()) name("thread_name", lane + 1, text("lane {}", lane + 1));
    lane_ends_us.resize(std::max(lane_ends_us.size(), lane + 1));
    lane_ends_us[lane] = run.end_us;
    events.push_back({{"ph", "X"},
                      {"name", step->name},
                      {"cat", to_string(step->bound)},
                      {"pid", process},
                      {"tid", lane + 1},
                      {"ts", run.start_us},
                      {"dur", run.end_us - run.start_us},
                      {"args",
                       {{"operators", step->operators},
                        {"source_nodes", step->source_nodes},
                        {"result", step->result},
                        {"tactic", step->tactic},
                        {"candidate", step->candidate},
                        {"bound", to_string(step->bound)},
                        {"flops", step->flops},
                        {"bytes", step->bytes},
                        {"floor_us", step->floor_us},
                        {"share_us", step->time_us},
                        {"launched_early_us", run.start_us - run.launch_us}}}});
  }
}

std::string trace_of(std::span<const Explanation> cases) {
  Json events = Json::array();
  for (size_t i = 0; i < cases.size(); ++i) add_trace(events, cases[i], i + 1);
  return dump({{"displayTimeUnit", "ns"}, {"traceEvents", events}}, -1);
}

}  // namespace
}  // namespace explain

std::string to_json(const Explanation& explanation) { return explain::dump(explain::json_of(explanation), 2); }

std::string to_json(const Comparison& comparison) {
  // The first case's fields stay where a script finds them without a comparison.
  explain::Json json = explain::json_of(comparison.cases.at(0));
  json["comparison"] = explain::json_of(comparison);
  return explain::dump(json, 2);
}

std::string to_html(const Explanation& explanation) {
  return explain::page_around({{"kind", "single"}, {"cases", explain::Json::array({explain::json_of(explanation)})}});
}

std::string to_html(const Comparison& comparison) { return explain::page_around(explain::json_of(comparison)); }

std::string to_trace(const Explanation& explanation) { return explain::trace_of({&explanation, 1}); }
std::string to_trace(const Comparison& comparison) { return explain::trace_of(comparison.cases); }

}  // namespace eaves
