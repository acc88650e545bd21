// PyTorch transposes attention's keys between two reshapes, the first of which merges the batch with the heads. No
// strides express that. Lifted above the reshape, the transpose lets the two reshapes cancel.
#include <algorithm>

#include "ops/movement.h"
#include "ops/permutation.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

Value* lift(Graph& graph, const Node& node) {
  const Node* transpose = node.is(ops::kReshape) ? produced_by(node.inputs[0], ops::kTranspose) : nullptr;
  const Node* merge = transpose != nullptr ? produced_by(transpose->inputs[0], ops::kReshape) : nullptr;
  if (merge == nullptr || !is_proven(*merge) || !is_proven(node)) return nullptr;

  Value* source = merge->inputs[0];
  const Shape& merged_shape = merge->output()->shape();
  const Dims& permutation = ops::permutation_of(*transpose);
  const int64_t kept =
      std::ranges::mismatch(permutation, ops::identity_permutation(std::ssize(permutation))).in1 - permutation.begin();
  const int64_t moved = std::ssize(permutation) - kept;
  if (moved > source->rank() ||
      !std::equal(merged_shape.begin() + kept, merged_shape.end(), source->shape().end() - moved))
    return nullptr;

  Dims lifted = ops::identity_permutation(source->rank() - moved);
  for (int64_t axis = kept; axis < std::ssize(permutation); ++axis)
    lifted.push_back(permutation[axis] + source->rank() - std::ssize(permutation));
  if (ops::permuted(source->shape(), lifted) != node.output()->shape()) return nullptr;
  graph.set_origin(merged(merged(merge->sources, transpose->sources), node.sources));
  return ops::transpose(graph, source, lifted);
}

}  // namespace

bool lift_transposes(Graph& graph) { return rewrite(graph, lift); }

}  // namespace eaves::passes
