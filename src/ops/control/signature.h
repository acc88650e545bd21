// Checking that regions fit the node that runs them.
#pragma once

#include "ops/checks.h"

namespace eaves::ops {

using Types = std::vector<TensorType>;

inline Types types_of(std::span<Value* const> values) {
  Types types;
  for (const Value* value : values) types.push_back(value->type);
  return types;
}

inline Types output_types(const Graph& graph) {
  Types types;
  for (const Graph::Output& output : graph.outputs()) types.push_back(output.value->type);
  return types;
}

inline void expect_types(std::string_view what, const Types& actual, const Types& wanted) {
  const auto list = [](const Types& types) {
    return join(types, ", ", [](const auto& type) { return to_string(type); });
  };
  if (actual != wanted) fail(ErrorKind::BadInput, "{} must be ({}), not ({})", what, list(wanted), list(actual));
}

}  // namespace eaves::ops
