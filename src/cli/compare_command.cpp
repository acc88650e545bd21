#include <cmath>

#include "base/fail.h"
#include "base/names.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/files/npy.h"
#include "cli/files/zip.h"
#include "cli/inputs.h"
#include "cli/tool_json.h"

namespace eaves::cli {
namespace {

/// A .npy file has no name for its array, which comes under the empty one.
NamedTensors read_saved(const std::string& path) {
  const SharedBytes file = map_file(path);
  if (is_npy(file.bytes)) return {{"", read_npy(file, path)}};
  require(is_zip(file.bytes), "'{}' is not a .npz or .npy file; save the tensors with numpy.savez", path);
  NamedTensors saved = read_npz(file, path);
  require(!saved.empty(), "'{}' holds no arrays; save the outputs under their names", path);
  return saved;
}

/// Settles what a file leaves open: the name of a lone array, and the types that NumPy lacks.
void fit_to_outputs(NamedTensors& saved, const Engine& engine) {
  if (auto unnamed = saved.extract("")) {
    require(engine.outputs().size() == 1, "the network has {} outputs; save them in a .npz file, under their names",
            engine.outputs().size());
    saved.emplace(engine.outputs().front().name, unnamed.mapped());
  }
  for (const TensorInfo& output : engine.outputs())
    if (const auto found = saved.find(output.name); found != saved.end())
      found->second = as_type_meant(found->second, output.dtype);
}

std::string describe_difference(const TensorComparison& tensor) {
  if (tensor.shape != tensor.expected_shape)
    return text("has the shape {} instead of {}", to_string(tensor.shape), to_string(tensor.expected_shape));
  return text("has {:.9g} instead of {:.9g}{}", tensor.value, tensor.expected_value,
              tensor.worst_index.empty() ? "" : " at " + to_string(tensor.worst_index));
}

void print_table(const Agreement& comparison) {
  std::vector<std::vector<std::string>> rows{{"tensor", "operator", "type", "precision", "error", "tolerance"}};
  for (const TensorComparison& tensor : comparison.tensors)
    rows.push_back({tensor.name, tensor.op, text("{} {}", to_string(tensor.dtype), to_string(tensor.shape)),
                    std::string(to_string(tensor.precision)), text("{:.2g}", tensor.error),
                    text("{:.2g}", tensor.tolerance), tensor.agrees() ? "" : "DIFFERS"});
  print("{}\n", format_table("<<<<>><", rows));
}

void print_verdict(const Agreement& comparison, const std::string& other) {
  if (comparison.agrees()) return print("The outputs agree with {}.", other);
  const TensorComparison& first = *comparison.first_difference;
  const std::string place =
      first.node.empty() ? "a tensor that no node computes" : text("node '{}' ({})", first.node, first.op);
  print("{}", printable(text("They first part at {}: '{}' {}.", place, first.name, describe_difference(first))));
  if (comparison.reference_sides_with_engine)
    print("The reference agrees with the engine there, so {} may be from other inputs or another model.", other);
}

}  // namespace

void compare_command(const Arguments& arguments) {
  const Source source(arguments);
  const ToolArguments& tools = arguments.tools;
  NamedTensors inputs = read_inputs(arguments, source);
  CompareOptions options{
      .tolerance = tools.tolerance, .all = tools.all, .log = arguments.build.log, .progress = arguments.build.progress};
  if (!tools.against.empty()) options.expected = read_saved(tools.against);

  const Engine engine = source.open(inputs);
  fit_to_outputs(options.expected, engine);
  for (const std::string& name : generate_missing(inputs, engine, source.chosen_sizes())) {
    if (!tools.against.empty())
      fail(ErrorKind::Usage, "input '{0}' is missing; add -i {0}=FILE, with what the saved tensors were computed from",
           name);
    log_message(LogLevel::Notice, text("input '{}' is generated; real data may tell more, with -i", printable(name)));
  }
  const Agreement comparison = compare(engine, inputs, options);
  const std::string other = tools.against.empty() ? "the reference" : text("'{}'", tools.against);
  if (arguments.json) {
    print("{}", to_json(comparison));
  } else {
    print_table(comparison);
    print_verdict(comparison, other);
  }
  std::fflush(stdout);
  require(comparison.agrees(), "the engine on {} differs from {}", engine.device_name(), other);
}

}  // namespace eaves::cli
