// The files of --exportTimes, --exportOutput, --exportProfile and --exportLayerInfo.
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "cli/exec/reports.h"

namespace eaves::cli::exec {
namespace {

using Json = nlohmann::ordered_json;

/// A model's names need not be valid UTF-8.
std::string dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json bindings_of(const Engine& engine) {
  Json names = Json::array();
  for (const auto* tensors : {&engine.inputs(), &engine.outputs()})
    for (const TensorInfo& tensor : *tensors) names.push_back(tensor.name);
  return names;
}

Json tensor_json(const std::string& name, std::string_view dtype, Json shape) {
  const std::map<std::string_view, std::string_view> labels = {
      {"float32", "FP32"}, {"float16", "FP16"}, {"bfloat16", "BF16"}, {"int8", "Int8"},
      {"uint8", "UInt8"},  {"int32", "Int32"},  {"int64", "Int64"},   {"bool", "Bool"}};
  return {{"Name", name},
          {"Location", "Device"},
          {"Dimensions", std::move(shape)},
          {"Format/Datatype", labels.contains(dtype) ? labels.at(dtype) : dtype}};
}

/// From words such as "float16 [1, 64, 56, 56]".
Json result_of(const ExplainedStep& step) {
  const size_t space = step.result.find(' ');
  if (space == std::string::npos) return tensor_json(step.name, "", Json::array());
  return tensor_json(step.name, step.result.substr(0, space), Json::parse(step.result.substr(space)));
}

/// The results of other steps, and the engine's inputs, that a step's nodes read.
Json operands_of(const Explanation& explanation, size_t step) {
  std::vector<size_t> pending;
  for (size_t node = 0; node < explanation.nodes.size(); ++node)
    if (explanation.nodes[node].step == step) pending.push_back(node);
  std::set<size_t> seen_nodes, seen_steps;
  Json operands = Json::array();
  for (size_t next = 0; next < pending.size(); ++next) {
    if (!seen_nodes.insert(pending[next]).second) continue;
    const ExplainedNode& node = explanation.nodes[pending[next]];
    if (node.fate == Fate::Input) {
      for (const Explanation::Input& input : explanation.inputs)
        if (input.name == node.name) operands.push_back(tensor_json(input.name, to_string(input.dtype), input.shape));
    } else if (node.step.value_or(step) != step) {
      if (seen_steps.insert(*node.step).second) operands.push_back(result_of(explanation.steps[*node.step]));
    } else if (node.fate != Fate::Folded) {
      pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    }
  }
  // An ONNX model's inputs are no nodes, so they show only where there is no doubt.
  if (const auto& inputs = explanation.inputs; operands.empty() && inputs.size() == 1)
    operands.push_back(tensor_json(inputs[0].name, to_string(inputs[0].dtype), inputs[0].shape));
  return operands;
}

}  // namespace

std::string times_json(const Trace& trace) {
  return text("[\n{}\n]", join(trace.queries, ",\n", [](const Query& query) {
                return text(
                    R"({{"startEnqMs": {}, "endEnqMs": {}, "startH2dMs": {}, "endH2dMs": {}, "startComputeMs": {}, )"
                    R"("endComputeMs": {}, "startD2hMs": {}, "endD2hMs": {}, "h2dMs": {}, "computeMs": {}, )"
                    R"("d2hMs": {}, "latencyMs": {}}})",
                    query.enqueue.start, query.enqueue.end, query.to_device.start, query.to_device.end,
                    query.compute.start, query.compute.end, query.to_host.start, query.to_host.end,
                    query.to_device.length(), query.compute.length(), query.to_host.length(), query.latency());
              }));
}

std::string outputs_json(const Engine& engine, const NamedTensors& outputs) {
  // JSON has no spelling for these. Python and JavaScript have the same one.
  const auto spelt = [](const std::string& value) {
    return value.ends_with("nan") ? "NaN" : value == "inf" ? "Infinity" : value == "-inf" ? "-Infinity" : value;
  };
  return text("[\n{}\n]", join(engine.outputs(), ",\n", [&](const TensorInfo& output) {
                const Tensor& tensor = outputs.at(output.name);
                return text(R"({{"name": {}, "dimensions": "{}", "values": [{}]}})", dump(output.name),
                            join(tensor.shape(), "x"), join(values_of(tensor), ", ", spelt));
              }));
}

std::string profile_json(const Explanation& explanation) {
  double total_us = 0;
  for (const ExplainedStep& step : explanation.steps) total_us += step.time_us;
  Json rows = Json::array({Json::object({{"count", 1}})});
  for (const ExplainedStep& step : explanation.steps)
    rows.push_back({{"name", layer_name(step.source_nodes, step.tactic)},
                    {"timeMs", 1e-3 * step.time_us},
                    {"averageMs", 1e-3 * step.time_us},
                    {"medianMs", 1e-3 * step.time_us},
                    {"percentage", total_us > 0 ? 100 * step.time_us / total_us : 0}});
  return dump(rows);
}

std::string layers_json(const Engine& engine, size_t profile) {
  Json names = Json::array();
  for (const StepInfo& step : engine.plan(profile).steps) names.push_back(layer_name(step.source_nodes, step.tactic));
  return dump(Json::object({{"Layers", names}, {"Bindings", bindings_of(engine)}}));
}

std::string layers_json(const Engine& engine, const Explanation& explanation) {
  Json layers = Json::array();
  for (const ExplainedStep& step : explanation.steps)
    layers.push_back({{"Name", layer_name(step.source_nodes, step.tactic)},
                      {"LayerType", step.tactic},
                      {"Inputs", operands_of(explanation, layers.size())},
                      {"Outputs", Json::array({result_of(step)})},
                      {"ParameterType", step.operators},
                      {"TacticName", step.tactic},
                      {"TacticValue", step.candidate},
                      {"Metadata", join(step.source_nodes, "\x1e",
                                        [](const auto& node) { return text("[ONNX Layer: {}]", node); })}});
  return dump(Json::object({{"Layers", layers}, {"Bindings", bindings_of(engine)}}));
}

}  // namespace eaves::cli::exec
