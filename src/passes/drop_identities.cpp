#include <algorithm>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

bool all_zero(const Shape& sizes) { return std::ranges::count(sizes, Expr(0)) == std::ssize(sizes); }

bool is_argument(const Expr& expr) { return expr.op() == Op::Argument; }

/// Whether the result is operand 0.
bool changes_nothing(const Node& node) {
  if (node.inputs.empty() || node.inputs[0]->type != node.output()->type) return false;
  if (node.is(ops::kElementwise)) return node.inputs.size() == 1 && is_argument(ops::function_of(node));
  if (node.is(ops::kTranspose)) return std::ranges::is_sorted(ops::permutation_of(node));
  if (node.is(ops::kSlice)) return all_zero(ops::Slicing::of(node).starts) && is_proven(node);
  if (node.is(ops::kPad)) return all_zero(ops::Padding::of(node).before);
  if (node.is(ops::kResize)) return std::ranges::all_of(ops::Resizing::of(node).coordinates, is_argument);
  if (node.is(ops::kConcat)) return node.inputs.size() == 1;
  return node.is(ops::kReshape) || node.is(ops::kBroadcast) || node.is(ops::kReduce);
}

Value* merge_reshapes(Graph& graph, const Node& node) {
  const Node* inner = produced_by(node.inputs[0], ops::kReshape);
  if (inner == nullptr || !is_proven(*inner)) return nullptr;
  Value* source = inner->inputs[0];
  if (source->type == node.output()->type) return source;
  absorb(graph, *inner, node);
  return with_inputs(graph, node, {source});
}

/// An inner concatenation that others read must exist anyway, and is then one piece to write.
Value* flatten_concat(Graph& graph, const Node& node) {
  const int64_t axis = ops::axis_of(node);
  // Exporters enlarge an image by stacking it with itself.
  if (node.inputs[0]->shape()[axis] == 1 && std::ranges::count(node.inputs, node.inputs[0]) == std::ssize(node.inputs))
    return ops::broadcast(graph, node.inputs[0], node.output()->shape());
  Sources sources;
  std::vector<Value*> parts;
  for (Value* input : node.inputs) {
    const Node* inner = produced_by(input, ops::kConcat);
    if (inner != nullptr && ops::axis_of(*inner) == axis && has_one_use(graph, input)) {
      parts.insert(parts.end(), inner->inputs.begin(), inner->inputs.end());
      sources = merged(std::move(sources), inner->sources);
    } else if (input->shape()[axis] != 0) {
      parts.push_back(input);
    }
  }
  if (parts.empty() || parts == node.inputs) return nullptr;
  graph.set_origin(merged(std::move(sources), node.sources));
  return with_inputs(graph, node, parts);
}

Value* simplify(Graph& graph, const Node& node) {
  if (changes_nothing(node)) return node.inputs[0];
  if (node.is(ops::kReshape)) return merge_reshapes(graph, node);
  if (node.is(ops::kConcat)) return flatten_concat(graph, node);
  if (node.is(ops::kBroadcast) && is_proven(node) &&
      product(node.inputs[0]->shape()) == product(node.output()->shape()))
    return ops::reshape(graph, node.inputs[0], node.output()->shape());
  return nullptr;
}

}  // namespace

bool drop_identities(Graph& graph) { return rewrite(graph, simplify); }

}  // namespace eaves::passes
