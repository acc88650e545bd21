#include "cli/exec/command.h"

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "cli/console.h"
#include "cli/exec/engine.h"
#include "cli/exec/log.h"
#include "cli/exec/reports.h"
#include "cli/failure.h"
#include "cli/inputs.h"
#include "cli/stopwatch.h"

namespace eaves::cli::exec {
namespace {

/// The release of trtexec whose output this is modelled on. Scripts read it from the first line.
constexpr std::string_view kBanner = "TensorRT.trtexec [TensorRT v101300]";

void check_destinations(const Settings& settings) {
  std::vector<std::string> precious = {settings.model, settings.load_engine, settings.building.calibration_cache};
  for (const auto& [name, file] : settings.input_files) precious.push_back(file);
  const Reporting& reporting = settings.reporting;
  for (const auto& [flag, path] :
       {std::pair("--saveEngine", settings.save_engine), std::pair("--exportTimes", reporting.times_file),
        std::pair("--exportOutput", reporting.output_file), std::pair("--exportProfile", reporting.profile_file),
        std::pair("--exportLayerInfo", reporting.layers_file)})
    if (!path.empty()) check_destination(path, precious, flag);
}

void export_to(const std::string& path, const std::string& json) {
  const std::span<const std::byte> pieces[] = {std::as_bytes(std::span(json)), std::as_bytes(std::span("\n", 1))};
  write_file_atomically(path, pieces);
}

Engine prepare_engine(const Settings& settings) {
  const Stopwatch stopwatch;
  Engine engine = open_engine(settings);
  inform("Selected Device: {}", engine.device_name());
  inform("Engine {} in {:g} sec.", settings.load_engine.empty() ? "built" : "deserialized", stopwatch.seconds());
  if (!settings.save_engine.empty()) {
    engine.save(settings.save_engine);
    std::error_code ignored;
    if (const uintmax_t bytes = std::filesystem::file_size(settings.save_engine, ignored); !ignored)
      inform("Created engine with size: {:g} MiB", static_cast<double>(bytes) / (1 << 20));
  }
  return engine;
}

void time_requests(const Engine& engine, const NamedTensors& request, const Settings& settings) {
  refuse_unbindable(engine);
  const Reporting& reporting = settings.reporting;
  inform("Starting inference");
  const Trace trace = trace_requests(engine, request, settings.timing);
  print_summary(trace, reporting);
  if (!reporting.times_file.empty()) export_to(reporting.times_file, times_json(trace));
  if (!reporting.dumps_output && reporting.output_file.empty()) return;
  const NamedTensors outputs = engine.run(request);
  if (reporting.dumps_output) print_outputs(engine, outputs);
  if (!reporting.output_file.empty()) export_to(reporting.output_file, outputs_json(engine, outputs));
}

void execute(const Settings& settings) {
  inform("eaves {} stands in for trtexec", version());
  for (const std::string& notice : settings.notices) warn("{}", notice);
  check_destinations(settings);
  const Engine engine = prepare_engine(settings);

  const Reporting& reporting = settings.reporting;
  const bool wants_layers = reporting.dumps_layers || !reporting.layers_file.empty();
  const bool wants_details = wants_layers && reporting.has_layer_details;
  const bool wants_profile = reporting.dumps_profile || !reporting.profile_file.empty();
  const NamedTensors request =
      settings.skips_inference && !wants_details ? NamedTensors() : request_for(engine, settings);
  const Explanation explanation = wants_details || wants_profile ? engine.explain(request) : Explanation();
  if (wants_layers) {
    const std::string layers = wants_details ? layers_json(engine, explanation) : layers_json(engine, settings.profile);
    if (reporting.dumps_layers) inform("Layer Information:\n{}", layers);
    if (!reporting.layers_file.empty()) export_to(reporting.layers_file, layers);
  }
  if (settings.skips_inference) return inform("Skipped inference phase since --skipInference is added.");

  time_requests(engine, request, settings);
  if (reporting.dumps_profile) print_profile(explanation);
  if (!reporting.profile_file.empty()) export_to(reporting.profile_file, profile_json(explanation));
}

}  // namespace

int run(std::string_view program, std::span<const std::string> flags) {
  const auto frame = [&](std::string_view state) {
    print("&&&& {} {} # {} {}", state, kBanner, program, join(flags, " "));
    std::fflush(stdout);
  };
  frame("RUNNING");
  if (flags.empty() || std::ranges::count(flags, "--help") + std::ranges::count(flags, "-h") > 0) {
    print("{}", help());
    return 0;
  }
  try {
    execute(parse_flags(flags));
  } catch (...) {
    const Failure failure = current_failure();
    log(Level::Error, failure.message);
    frame("FAILED");
    return failure.exit_status;
  }
  frame("PASSED");
  return 0;
}

}  // namespace eaves::cli::exec
