// inspect, extract and convert: the commands that need no device.
#include <filesystem>

#include "base/names.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/plan_report.h"
#include "cli/sizes.h"
#include "cli/source.h"
#include "cli/tool_json.h"
#include "cli/values.h"
#include "cli/words.h"

namespace eaves::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

ReadOptions reading(const Arguments& arguments) {
  const BuildOptions& given = arguments.build;
  return {given.profiles.empty() ? Profile() : given.profiles.front(), given.signature, given.tags, given.log};
}

/// Such as "float32 [batch, 3, ?, ?]".
std::string type_of(const TensorSummary& tensor) {
  if (!tensor.shape) return tensor.dtype.empty() ? "" : tensor.dtype + " of any shape";
  return text("{} [{}]", tensor.dtype, join(*tensor.shape, ", ", [](const TensorSummary::Axis& axis) {
                if (axis.size)
                  return is_fixed(*axis.size) ? text("{}", axis.size->min)
                                              : text("{}..{}", axis.size->min, axis.size->max);
                return axis.name.empty() || axis.name.ends_with(']') ? "?" : axis.name;
              }));
}

std::string with_type(const TensorSummary& tensor) {
  return tensor.dtype.empty() ? tensor.name : text("{}: {}", tensor.name, type_of(tensor));
}

void add_ports(Rows& rows, const Inspection& report) {
  for (const TensorSummary& input : report.inputs) rows.push_back({"input", with_type(input)});
  for (const TensorSummary& output : report.outputs) rows.push_back({"output", with_type(output)});
}

/// Such as "25.6 M" or "512 ".
std::string scaled(double count) {
  const char* prefix = "";
  for (const char* next : {"K", "M", "G", "T"}) {
    if (count < 999.5) break;
    count /= 1000;
    prefix = next;
  }
  return text("{:.3g} {}", count, prefix);
}

std::string describe_operations(const Inspection& report) {
  if (!report.flops)
    return report.refusal.empty() ? "they depend on the request; give free sizes with --shape" : "unknown";
  const bool has_free_batch = std::ranges::any_of(report.inputs, [](const TensorSummary& input) {
    return input.shape && std::ranges::any_of(*input.shape, [](const auto& axis) { return !axis.size; });
  });
  return text("{}FLOP{}", scaled(*report.flops), has_free_batch ? " at batch 1" : "");
}

Rows overview_of(const Inspection& report) {
  std::string format = report.format;
  for (const auto& [domain, version] : report.opsets)
    format += text(", {} {}", domain.empty() ? "opset" : domain, version);
  Rows rows{{"format", report.producer.empty() ? format : text("{}, written by {}", format, report.producer)}};
  for (const auto& [key, value] : report.metadata) {
    constexpr size_t kMostShown = 100;
    rows.push_back(
        {"metadata", text("{} = {}{}", key, value.substr(0, kMostShown), value.size() > kMostShown ? "..." : "")});
  }
  for (const auto& [name, tags, inputs, outputs] : report.signatures) {
    const auto names = [](const auto& tensors) {
      return join(tensors, ", ", [](const auto& tensor) { return tensor.name; });
    };
    rows.push_back(
        {"signature", text("{} (tags: {}): {} -> {}", name, join(tags, ", "), names(inputs), names(outputs))});
  }
  add_ports(rows, report);
  if (report.precision) rows.push_back({"precision", std::string(to_string(*report.precision))});
  for (const auto& [device, profile, info] : report.plans)
    rows.push_back({text("plan {}", profile),
                    text("{}: {}{}", device, describe(info), info.checked ? "" : " (neither timed nor checked)")});
  if (report.lean) {
    rows.push_back({"lean", "it lacks its graph, and runs only with these plans"});
    return rows;
  }
  rows.push_back({"parameters", text("{} ({})", trim(scaled(static_cast<double>(report.parameters))),
                                     describe_bytes(report.parameter_bytes))});
  rows.push_back({"operations", describe_operations(report)});
  rows.push_back({"supported", report.refusal.empty() ? "yes" : "no"});
  return rows;
}

Rows operators_of(const Inspection& report) {
  std::vector<std::pair<std::string, int64_t>> counts(report.operators.begin(), report.operators.end());
  std::ranges::stable_sort(counts, std::greater(), [](const auto& entry) { return entry.second; });
  Rows rows;
  int64_t all = 0;
  for (const auto& [op, count] : counts) {
    const auto refused = std::ranges::count(report.unsupported, op, &Inspection::UnsupportedNode::op);
    rows.push_back({text("{}", count), op, refused == 0 ? "" : text("{} unsupported", refused)});
    all += count;
  }
  rows.push_back({text("{}", all), "nodes in all"});
  return rows;
}

Rows nodes_of(const Inspection& report) {
  Rows rows;
  for (const Inspection::Node& node : report.nodes)
    rows.push_back({node.op, join(node.outputs, ", ", with_type) +
                                 (node.inputs.empty() ? "" : "  <- " + join(node.inputs, ", "))});
  return rows;
}

/// Refuses an -o that would replace the model, or a SavedModel's graph.
void check_destination_of(const Arguments& arguments) {
  check_destination(arguments.destination, {arguments.source, arguments.source + "/saved_model.pb"});
}

/// Reads the file back, which shows it as users will find it.
void report_written(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return;
  const Inspection written = inspect(path);
  int64_t nodes = 0;
  for (const auto& [op, count] : written.operators) nodes += count;
  print("Wrote {}: {} node{}, {} of weights", printable(path), nodes, nodes == 1 ? "" : "s",
        describe_bytes(written.parameter_bytes));
  Rows rows;
  add_ports(rows, written);
  print("{}", format_table("<<", rows));
}

}  // namespace

void inspect_command(const Arguments& arguments) {
  const Inspection report =
      inspect(arguments.source, {reading(arguments), arguments.build.outputs, arguments.tools.nodes});
  if (arguments.json) return print("{}", to_json(report));
  print("{}", format_table("<<", overview_of(report)));
  if (!report.operators.empty()) print("\n{}", format_table("><<", operators_of(report)));
  if (!report.nodes.empty()) print("\n{}", format_table("<<", nodes_of(report)));
  if (!report.refusal.empty()) print("\nIt would not build: {}", report.refusal);
}

void extract_command(const Arguments& arguments) {
  check_destination_of(arguments);
  const ToolArguments& tools = arguments.tools;
  ExtractOptions options{{reading(arguments), tools.external_data}, tools.from, tools.to};
  options.dtypes = parse_dtypes(tools.dtypes);
  extract(arguments.source, arguments.destination, options);
  report_written(arguments.destination);
}

void convert_command(const Arguments& arguments) {
  check_destination_of(arguments);
  convert(arguments.source, arguments.destination, {reading(arguments), arguments.tools.external_data});
  report_written(arguments.destination);
}

}  // namespace eaves::cli
