#include "cli/calibration.h"

#include <algorithm>

#include "base/fail.h"
#include "base/table.h"
#include "cli/console.h"
#include "cli/sample_files.h"
#include "cli/source.h"
#include "eaves/scales.h"

namespace eaves::cli {

BuildOptions with_calibration(BuildOptions options, const Arguments& arguments, const std::vector<TensorInfo>& inputs) {
  const CalibrationArguments& given = arguments.calibration;
  if (!given.scales.empty()) options.scales = std::make_shared<const Scales>(load_scales(given.scales));
  if (!given.data.empty())
    options.samples =
        samples_in(given.data, {inputs, options.profiles.empty() ? Profile() : options.profiles[0], options.pictures});
  return options;
}

Engine build_calibrated(const BuildOptions& options, const Arguments& arguments,
                        const std::vector<TensorInfo>& inputs) {
  const CalibrationArguments& given = arguments.calibration;
  const std::array copies = {std::tuple("--save-scales", given.save_scales, ScalesFormat::Eaves),
                             std::tuple("--save-tensorrt-cache", given.save_cache, ScalesFormat::TensorRt)};
  for (const auto& [flag, path, format] : copies) {
    if (path.empty()) continue;
    check_destination(path, {arguments.source, given.data, given.scales}, flag);
    if (path == arguments.destination)
      fail(ErrorKind::Usage, "-o and {} both name '{}'; give each its own file", flag, path);
  }

  Engine engine = build(arguments.source, with_calibration(options, arguments, inputs));
  if (options.precision == Precision::Fp16 && engine.device() == "cpu" && !options.max_error)
    log_message(LogLevel::Notice,
                "fp16 is for GPUs, so this engine computes in float32; the CPU's fast precisions are int8 and bf16");
  for (const auto& [flag, path, format] : copies) {
    if (path.empty()) continue;
    if (engine.options().scales == nullptr)
      fail(ErrorKind::Usage, "{} has no scales to save; find some with --calibrate DATA", flag);
    save_scales(*engine.options().scales, path, format);
  }
  return engine;
}

std::vector<std::string> sample_flags(const Arguments& arguments) {
  const CalibrationArguments& given = arguments.calibration;
  const std::string method = to_string(arguments.build.calibration);
  std::vector<std::string> words;
  if (!given.data.empty()) words.insert(words.end(), {"--calibrate", given.data});
  if (method != to_string(Calibration())) words.insert(words.end(), {"--calibration", method});
  if (!given.scales.empty()) words.insert(words.end(), {"--scales", given.scales});
  if (const std::optional<double> error = arguments.build.max_error)
    words.insert(words.end(), {"--max-error", text("{}", *error)});
  return words;
}

std::string describe_budget(const Engine& engine) {
  const std::shared_ptr<const ErrorBudget> budget = budget_of(engine);
  if (budget == nullptr) return "";
  std::map<Precision, int> counts;
  std::vector<std::vector<std::string>> rows = {{"stays wide", "precision", "because", "error alone"}};
  for (const ErrorBudget::Layer& layer : budget->layers) {
    ++counts[layer.precision];
    if (layer.reason.empty()) continue;
    rows.push_back({layer.name, std::string(to_string(layer.precision)), layer.reason,
                    layer.sensitivity ? text("{:.2g}", *layer.sensitivity) : ""});
  }
  return text("The error is {:.3g} on {} samples, and {:.3g} on {} that were held out, within {:g}. Layers: {}.",
              budget->error, budget->samples, budget->held_out_error, budget->held_out_samples, budget->max_error,
              counts.empty() ? "none"
                             : join(counts, ", ",
                                    [](const auto& it) { return text("{} in {}", it.second, to_string(it.first)); })) +
         (rows.size() > 1 ? "\n\n" + format_table("<<<>", rows) : "");
}

}  // namespace eaves::cli
