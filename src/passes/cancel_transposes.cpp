// A channels-last graph wraps each convolution in transposes. Moving each one down, past the nodes that can work in
// either order, brings it to its inverse in front of the next convolution.
#include <algorithm>

#include "ops/movement.h"
#include "ops/permutation.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

using ops::permuted;

/// Whether the axes that are longer than 1 keep their order.
bool moves_no_data(const Shape& shape, Dims permutation) {
  std::erase_if(permutation, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(permutation);
}

Shape with_rank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

bool is_transposed_by(const Value* value, const Dims& permutation) {
  return produced_by(value, ops::kTranspose) != nullptr && ops::permutation_of(*value->producer) == permutation;
}

/// The permutation that a reshape amounts to, if it only moves axes of size 1.
std::optional<Dims> reshape_as_permutation(const Node& reshape) {
  const Shape& from = reshape.inputs[0]->shape();
  Dims unused = ops::identity_permutation(std::ssize(from));
  Dims permutation;
  for (const Expr& size : reshape.output()->shape()) {
    const auto axis = std::ranges::find(unused, size, [&](int64_t candidate) { return from[candidate]; });
    if (axis == unused.end()) return std::nullopt;
    permutation.push_back(*axis);
    unused.erase(axis);
  }
  return unused.empty() && moves_no_data(from, permutation) ? std::optional(permutation) : std::nullopt;
}

bool works_in_any_order(const Node& node) {
  return node.has(Trait::Elementwise) || node.is(ops::kPad) || node.is(ops::kConcat) || node.is(ops::kSlice) ||
         node.is(ops::kReduce) || node.is(ops::kArgReduce) || node.is(ops::kSoftmax) || node.is(ops::kResize);
}

/// The node's counterpart on `inputs`, which `permutation` would turn into its own.
Value* reordered(Graph& graph, const Node& node, const std::vector<Value*>& inputs, const Dims& permutation) {
  const Dims back = ops::inverse(permutation);
  Attributes attributes = node.attributes;
  for (const auto& [name, attribute] : node.attributes) {
    if (name == "axis") {
      attributes.set(name, permutation[ops::axis_of(node)]);
    } else if (name == "axes") {
      Dims axes = permuted(permutation, ops::axes_of(node));
      std::ranges::sort(axes);
      attributes.set(name, axes);
    } else if (const auto* sizes = std::get_if<Shape>(&attribute)) {  // All other lists have an entry for each axis.
      attributes.set(name, permuted(*sizes, back));
    } else if (const auto* steps = std::get_if<Dims>(&attribute)) {
      attributes.set(name, permuted(*steps, back));
    }
  }
  return graph.add_node(*node.primitive, inputs, attributes)->output();
}

/// What `permutation` would turn into `value`.
Value* untransposed(Graph& graph, Value* value, const Dims& permutation) {
  if (value->rank() == 0) return value;
  if (is_transposed_by(value, permutation)) return value->producer->inputs[0];
  const Dims back = ops::inverse(permutation);
  const Shape shape = with_rank(value->shape(), permutation.size());
  if (moves_no_data(shape, back)) return ops::reshape(graph, value, permuted(shape, back));
  return ops::transpose(graph, shape == value->shape() ? value : ops::reshape(graph, value, shape), back);
}

/// Whether moving `permutation` below the node leaves no more transposes than there were.
bool pays(const Graph& graph, const Node& node, const Dims& permutation) {
  const Dims back = ops::inverse(permutation);
  int removed = 0;
  int added = 0;
  for (const Value* input : node.inputs) {
    if (is_transposed_by(input, permutation))
      ++removed;
    else if (!input->constant && !moves_no_data(with_rank(input->shape(), back.size()), back))
      ++added;
  }
  const auto undoes = [&](const Node* user) { return user->is(ops::kTranspose) && ops::permutation_of(*user) == back; };
  return added == 0 ||
         (added <= removed && !graph.is_output(node.output()) && std::ranges::all_of(node.output()->users, undoes));
}

/// The permutation to move below the node, if `input` offers one.
std::optional<Dims> permutation_to_sink(const Graph& graph, const Node& node, const Value* input) {
  const Node* producer = input->producer;
  if (producer == nullptr || input->rank() != node.output()->rank() || is_constant(*producer)) return std::nullopt;
  if (producer->is(ops::kTranspose)) {
    const Dims& permutation = ops::permutation_of(*producer);
    return pays(graph, node, permutation) ? std::optional(permutation) : std::nullopt;
  }
  // Exporters spell the transpose of a [N, C, 1, 1] tensor as a reshape, which would part a bias from its convolution.
  const bool leads_alone =
      std::ranges::all_of(node.inputs, [&](const Value* other) { return other == input || other->constant; });
  if (producer->is(ops::kReshape) && node.has(Trait::Elementwise) && leads_alone &&
      input->shape() == node.output()->shape())
    return reshape_as_permutation(*producer);
  return std::nullopt;
}

Value* sink(Graph& graph, const Node& node) {
  for (const Value* leader : node.inputs) {
    const auto permutation = permutation_to_sink(graph, node, leader);
    if (!permutation) continue;
    Sources moved;
    for (const Value* input : node.inputs)
      if (input == leader || is_transposed_by(input, *permutation))
        moved = merged(std::move(moved), input->producer->sources);
    graph.set_origin(moved);
    std::vector<Value*> inputs;
    for (Value* input : node.inputs)
      inputs.push_back(input == leader ? leader->producer->inputs[0] : untransposed(graph, input, *permutation));
    graph.set_origin(node.sources);
    Value* result = reordered(graph, node, inputs, *permutation);
    graph.set_origin(moved);
    return ops::transpose(graph, result, *permutation);
  }
  return nullptr;
}

Value* compose(Graph& graph, const Node& node) {
  const Node* inner = produced_by(node.inputs[0], ops::kTranspose);
  if (inner == nullptr) return nullptr;
  const Dims both = permuted(ops::permutation_of(*inner), ops::permutation_of(node));
  if (std::ranges::is_sorted(both)) return inner->inputs[0];
  absorb(graph, *inner, node);
  return ops::transpose(graph, inner->inputs[0], both);
}

Value* move_down(Graph& graph, const Node& node) {
  if (node.is(ops::kTranspose)) return compose(graph, node);
  return works_in_any_order(node) ? sink(graph, node) : nullptr;
}

Value* to_reshape(Graph& graph, const Node& node) {
  if (!node.is(ops::kTranspose) || !moves_no_data(node.inputs[0]->shape(), ops::permutation_of(node))) return nullptr;
  return ops::reshape(graph, node.inputs[0], node.output()->shape());
}

}  // namespace

bool cancel_transposes(Graph& graph) {
  const bool moved = rewrite(graph, move_down);
  return rewrite(graph, to_reshape) || moved;
}

}  // namespace eaves::passes
