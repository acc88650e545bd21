#include <algorithm>

#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// The one element of a constant or of a kSizes node, if that is all it has.
std::optional<Expr> scalar_of(const Value* value) {
  if ((!value->constant && produced_by(value, ops::kSizes) == nullptr) || product(value->shape()) != 1)
    return std::nullopt;
  const auto elements = ops::known_elements(*value);
  return elements ? std::optional(elements->front()) : std::nullopt;
}

/// Looks through the broadcasts that an elementwise node would do by itself, and adds their sources to `sources`.
Value* unbroadcast(Value* value, Sources& sources) {
  while (produced_by(value, ops::kBroadcast) != nullptr && is_proven(*value->producer)) {
    sources = merged(std::move(sources), value->producer->sources);
    value = value->producer->inputs[0];
  }
  return value;
}

std::vector<bool> arguments_read(const Expr& function, size_t count) {
  std::vector<bool> read(count);
  visit(function, [&](const Expr& part) {
    if (part.op() == Op::Argument) read[part->slot] = true;
  });
  return read;
}

Value* simplify(Graph& graph, const Node& node) {
  // Of two sizes that are only assumed to agree, the choice of operands would decide which is the result's.
  if (!node.is(ops::kElementwise) || !is_proven(node)) return nullptr;
  const std::vector<bool> read = arguments_read(ops::function_of(node), node.inputs.size());
  Sources sources = node.sources;
  std::vector<Value*> operands;
  std::vector<Expr> arguments(node.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!read[i]) continue;
    Value* operand = unbroadcast(node.inputs[i], sources);
    if (const auto scalar = scalar_of(operand)) {
      arguments[i] = *scalar;
      continue;
    }
    const auto slot = std::ranges::find(operands, operand) - operands.begin();
    if (slot == std::ssize(operands)) operands.push_back(operand);
    arguments[i] = Expr::argument(static_cast<int>(slot), operand->dtype());
  }
  if (operands == node.inputs) return nullptr;

  graph.set_origin(sources);
  const Expr function = ops::call(ops::function_of(node), arguments);
  Value* result = operands.empty() ? ops::sizes(graph, function.dtype(), {}, {function})
                                   : ops::elementwise(graph, operands, function);
  const Shape& shape = node.output()->shape();
  return result->shape() == shape ? result : ops::broadcast(graph, result, shape);
}

}  // namespace

bool simplify_elementwise(Graph& graph) { return rewrite(graph, simplify); }

}  // namespace eaves::passes
