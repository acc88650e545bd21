#include <cmath>
#include <limits>

#include "base/elements.h"
#include "base/fail.h"
#include "cli/classes.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/files/npy.h"
#include "cli/inputs.h"
#include "cli/plan_report.h"
#include "cli/sizes.h"
#include "cli/words.h"

namespace eaves::cli {
namespace {

void refuse_missing(const std::vector<TensorInfo>& inputs, const NamedTensors& given) {
  for (const TensorInfo& input : inputs)
    if (!given.contains(input.name) && !input.is_sequence && !input.is_optional)
      fail(given.empty() ? ErrorKind::Usage : ErrorKind::BadInput, "input '{}' ({}) is missing; add -i {}=FILE",
           input.name, describe(input), input.name);
}

/// An .npz, unless the name asks for an .npy.
void save_outputs(const std::string& path, const NamedTensors& outputs) {
  if (ending_of(path) != ".npy") return write_npz(path, outputs);
  if (outputs.size() != 1)
    fail(ErrorKind::Usage, "-o {}: an .npy file holds one array, and there are {} outputs; name an .npz file", path,
         outputs.size());
  write_npy(path, outputs.begin()->second);
}

/// A few values in full; of more, their range and mean.
std::string describe_values(const Tensor& tensor) {
  constexpr int64_t kMostListed = 8;
  const int64_t count = tensor.element_count();
  if (count <= kMostListed && !is_float(tensor.dtype()) && tensor.dtype() != DType::UInt64)
    return join(integers_of(tensor), " ");
  if (count <= kMostListed) return join(reals_of(tensor), " ", [](double value) { return text("{:.6g}", value); });

  double least = std::numeric_limits<double>::infinity();
  double most = -least;
  double sum = 0;
  int64_t finite = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = read_real(tensor.dtype(), tensor.data(), i);
    if (!std::isfinite(value)) continue;
    least = std::min(least, value);
    most = std::max(most, value);
    sum += value;
    ++finite;
  }
  if (finite == 0) return "no value is finite";
  return text("min {:.6g}, mean {:.6g}, max {:.6g}{}", least, sum / static_cast<double>(finite), most,
              finite < count ? text(", and {} not finite", count - finite) : "");
}

void print_summary(const Engine& engine, const NamedTensors& outputs) {
  std::vector<std::vector<std::string>> rows;
  const auto add_row = [&](const std::string& name) {
    const auto found = outputs.find(name);
    if (found == outputs.end()) return false;
    const Tensor& tensor = found->second;
    rows.push_back(
        {name, text("{} {}", to_string(tensor.dtype()), to_string(tensor.shape())), describe_values(tensor)});
    return true;
  };
  for (const TensorInfo& output : engine.outputs()) {
    if (add_row(output.name)) continue;
    size_t items = 0;
    while (add_row(text("{}[{}]", output.name, items))) ++items;
    if (items == 0) rows.push_back({output.name, "empty", ""});
  }
  print("{}", format_table("<<<", rows));
}

}  // namespace

void run_command(const Arguments& arguments) {
  const Source source(arguments);
  NamedTensors inputs = read_inputs(arguments, source);
  if (arguments.build.outputs.empty()) refuse_missing(source.inputs(), inputs);
  const auto labels = arguments.labels.empty() ? std::vector<std::string>() : read_labels(arguments.labels);
  if (!arguments.destination.empty()) {
    std::vector<std::string> precious = input_files(arguments, source);
    precious.insert(precious.end(), {arguments.source, arguments.labels});
    check_destination(arguments.destination, precious);
  }

  const Engine engine = source.open(inputs);
  refuse_missing(engine.inputs(), inputs);
  const NamedTensors outputs = engine.run(inputs);
  // Only now: what follows a size that is read from data may have been planned during the run.
  if (arguments.verbose) log_steps(engine.plan(profile_serving(engine, inputs)));

  if (!arguments.destination.empty()) save_outputs(arguments.destination, outputs);
  if (arguments.top > 0) print_best_classes(engine, outputs, arguments.top, labels);
  if (arguments.destination.empty() && arguments.top == 0) print_summary(engine, outputs);
}

}  // namespace eaves::cli
