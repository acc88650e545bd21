#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/permutation.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

Value* fold(Graph& graph, const Node& node) {
  const Node* transpose = node.is(ops::kMatMul) ? produced_by(node.inputs[1], ops::kTranspose) : nullptr;
  if (transpose == nullptr) return nullptr;
  Dims swaps_last_two = ops::identity_permutation(node.inputs[1]->rank());
  std::swap(swaps_last_two.end()[-1], swaps_last_two.end()[-2]);
  if (ops::permutation_of(*transpose) != swaps_last_two) return nullptr;
  absorb(graph, *transpose, node);
  Value* bias = node.inputs.size() > 2 ? node.inputs[2] : nullptr;
  return ops::matmul(graph, node.inputs[0], transpose->inputs[0], bias, !ops::transposes_b(node));
}

}  // namespace

bool fold_matmul_transposes(Graph& graph) { return rewrite(graph, fold); }

}  // namespace eaves::passes
