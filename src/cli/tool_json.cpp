#include "cli/tool_json.h"

#include <nlohmann/json.hpp>

namespace eaves::cli {
namespace {

using Json = nlohmann::ordered_json;

/// A fixed size is a number, a range is three, and a free size is its name or null.
Json json_of(const TensorSummary::Axis& axis) {
  if (!axis.size) return axis.name.empty() ? Json() : Json(axis.name);
  const auto [min, opt, max] = *axis.size;
  return min == max ? Json(min) : Json{{"min", min}, {"opt", opt}, {"max", max}};
}

Json json_of(const std::vector<TensorSummary>& tensors) {
  Json list = Json::array();
  for (const auto& [name, dtype, shape] : tensors) {
    Json axes = shape ? Json::array() : Json();
    for (size_t axis = 0; shape && axis < shape->size(); ++axis) axes.push_back(json_of((*shape)[axis]));
    list.push_back({{"name", name}, {"dtype", dtype.empty() ? Json() : Json(dtype)}, {"shape", axes}});
  }
  return list;
}

/// Numbers that are not finite become null.
Json json_of(const TensorComparison& tensor) {
  return {{"name", tensor.name},
          {"node", tensor.node},
          {"op", tensor.op},
          {"is_output", tensor.is_output},
          {"agrees", tensor.agrees()},
          {"precision", to_string(tensor.precision)},
          {"error", tensor.error},
          {"tolerance", tensor.tolerance},
          {"dtype", to_string(tensor.dtype)},
          {"shape", tensor.shape},
          {"expected_shape", tensor.expected_shape},
          {"worst_index", tensor.worst_index},
          {"value", tensor.value},
          {"expected_value", tensor.expected_value}};
}

/// In ASCII, so that no name can disturb a terminal. A model's names need not even be valid UTF-8.
std::string dumped(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace); }

}  // namespace

std::string to_json(const Inspection& inspection) {
  Json json = {{"format", inspection.format},
               {"producer", inspection.producer},
               {"opsets", inspection.opsets},
               {"metadata", inspection.metadata},
               {"signatures", Json::array()},
               {"inputs", json_of(inspection.inputs)},
               {"outputs", json_of(inspection.outputs)},
               {"operators", inspection.operators},
               {"parameters", inspection.parameters},
               {"parameter_bytes", inspection.parameter_bytes},
               {"flops", inspection.flops ? Json(*inspection.flops) : Json()},
               {"supported", inspection.refusal.empty()},
               {"refusal", inspection.refusal},
               {"unsupported", Json::array()},
               {"precision", inspection.precision ? Json(to_string(*inspection.precision)) : Json()},
               {"lean", inspection.lean},
               {"plans", Json::array()},
               {"nodes", Json::array()}};
  for (const auto& [name, tags, inputs, outputs] : inspection.signatures)
    json["signatures"].push_back(
        {{"name", name}, {"tags", tags}, {"inputs", json_of(inputs)}, {"outputs", json_of(outputs)}});
  for (const auto& [name, op, reason] : inspection.unsupported)
    json["unsupported"].push_back({{"name", name}, {"op", op}, {"reason", reason}});
  for (const auto& [device_name, profile, info] : inspection.plans)
    json["plans"].push_back({{"device_name", device_name},
                             {"profile", profile},
                             {"launches", info.launches},
                             {"weight_bytes", info.weight_bytes},
                             {"activation_bytes", info.activation_bytes},
                             {"checked", info.checked}});
  for (const auto& [name, op, inputs, outputs] : inspection.nodes)
    json["nodes"].push_back({{"name", name}, {"op", op}, {"inputs", inputs}, {"outputs", json_of(outputs)}});
  return dumped(json);
}

std::string to_json(const Agreement& comparison) {
  Json json = {{"agrees", comparison.agrees()},
               {"first_difference", comparison.agrees() ? Json() : json_of(*comparison.first_difference)},
               {"reference_sides_with_engine", comparison.reference_sides_with_engine},
               {"tensors", Json::array()}};
  for (const TensorComparison& tensor : comparison.tensors) json["tensors"].push_back(json_of(tensor));
  return dumped(json);
}

}  // namespace eaves::cli
