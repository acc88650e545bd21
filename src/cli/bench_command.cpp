#include <algorithm>

#include "cli/bench_mix.h"
#include "cli/bench_report.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/plan_report.h"
#include "cli/sizes.h"
#include "cli/stopwatch.h"

namespace eaves::cli {
namespace {

/// The time of a load while another engine keeps the device up. Nothing if the device has no room for both.
std::optional<double> time_second_load(const std::string& path, LoadOptions options) {
  options.log = [](LogLevel, std::string_view) {};
  try {
    const Stopwatch stopwatch;
    const Engine again = load(path, options);
    return stopwatch.seconds();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Resource) throw;
    return std::nullopt;
  }
}

std::vector<std::string> latency_row(const char* title, const Latencies& latencies) {
  std::vector<std::string> row = {title};
  for (const double time : {latencies.min, latencies.median, latencies.p90, latencies.p99, latencies.max})
    row.push_back(text("{:.1f}", time));
  row.insert(row.end(), {text("{:.1f}", latencies.requests_per_s), text("{}", latencies.runs)});
  return row;
}

void print_report(const BenchReport& report) {
  std::vector<std::vector<std::string>> facts = {
      {"device", text("{}, precision {}", report.device_name, to_string(report.precision))}};
  for (const BenchReport::Input& input : report.inputs)
    facts.push_back({"input", text("{}: {} {}{}", input.name, to_string(input.dtype), to_string(input.shape),
                                   input.generated ? " (generated)" : "")});
  if (!report.mixed.empty())
    facts.push_back({"mixed", text("{} requests up to those sizes; {:.1f} us each, back to back, when first met",
                                   report.mixed.size(), report.timings.first_pass_us)});
  if (report.streams > 1) facts.push_back({"streams", text("{}", report.streams)});
  facts.push_back({"plan", describe(report.plan)});
  if (report.first_load_s)
    facts.push_back({"load", text("{:.3f} s at first{}", *report.first_load_s,
                                  report.load_s ? text(", {:.3f} s once the device is up", *report.load_s) : "")});
  else
    facts.push_back({"build", text("{:.2f} s", report.build_s)});
  print("{}\n", format_table("<<", facts));

  const Timings& timings = report.timings;
  print("{}", format_table("<>>>>>>>", {{"microseconds", "min", "median", "p90", "p99", "max", "requests/s", "samples"},
                                        {"back to back", "", text("{:.1f}", timings.back_to_back_us), "", "", "",
                                         text("{:.1f}", 1e6 / timings.back_to_back_us), text("{}", timings.rounds)},
                                        latency_row("one at a time", timings.on_device),
                                        latency_row("with transfers", timings.with_transfers)}));
}

}  // namespace

void bench_command(const Arguments& arguments) {
  const Source source(arguments);
  NamedTensors inputs = read_inputs(arguments, source);

  const Stopwatch stopwatch;
  const Engine engine = source.open(inputs);
  const double open_seconds = stopwatch.seconds();
  refuse_unbindable(engine);

  BenchReport report = {
      .device = engine.device(), .device_name = engine.device_name(), .precision = engine.options().precision};
  if (source.is_engine() && arguments.replan != Replan::Always) {
    report.first_load_s = open_seconds;
    report.load_s = time_second_load(arguments.source, source.load_options());
  } else {
    report.build_s = open_seconds;
  }

  if (arguments.mixed > 0) report.mixed = draw_shapes(engine, arguments.build.profiles, inputs, arguments.mixed);
  const std::vector<std::string> generated =
      generate_missing(inputs, engine, arguments.mixed > 0 ? room_for(engine, report.mixed) : source.chosen_sizes());
  std::vector<Dims> shapes;
  for (const TensorInfo& input : engine.inputs())
    report.inputs.push_back({.name = input.name,
                             .dtype = input.dtype,
                             .shape = shapes.emplace_back(inputs.at(input.name).shape()),
                             .generated = std::ranges::count(generated, input.name) > 0});
  report.streams = arguments.streams;
  report.timings = time_engine(
      engine, {arguments.mixed > 0 ? report.mixed : std::vector<std::vector<Dims>>{shapes}, inputs, arguments.streams});
  report.plan = engine.plan(profile_serving(engine, inputs));

  if (arguments.verbose) log_steps(report.plan);
  if (arguments.json)
    print("{}", to_json(report));
  else
    print_report(report);
}

}  // namespace eaves::cli
