#include <algorithm>

#include "eaves/error.h"
#include "ops/evaluator.h"
#include "ops/movement.h"
#include "ops/quantization.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// A result may have this many elements, or else kMostGrowth times as many as the operands. Beyond that it is cheaper
/// to compute in each run than to store and load.
constexpr int64_t kAlwaysSmall = 1 << 16;
constexpr int64_t kMostGrowth = 4;
/// A product or a look-up, as of a table of relative positions, is dearer than loading its result.
constexpr int64_t kSmallIfDear = 1 << 22;
/// Nothing grows beyond these, and no node takes more arithmetic: a small file cannot make a build endless.
constexpr int64_t kMostElementsGrown = 1 << 26;
constexpr int64_t kMostWeightsGrown = 1 << 28;
constexpr int64_t kMostFlops = int64_t{1} << 37;

/// Each value counts once, or a tensor that is joined with itself again and again would never seem to grow.
int64_t elements_in(std::vector<Value*> values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  int64_t count = 0;
  for (const Value* value : values) count += product(value->shape()).value();
  return count;
}

/// The fast kernels want their weights constant, however large.
bool serves_as_weights(const Value* value) {
  return std::ranges::any_of(
      value->users, [&](const Node* user) { return user->has(Trait::Contraction) && user->inputs[0] != value; });
}

bool is_too_dear(const Node& node) {
  if (node.primitive->flops != nullptr && node.primitive->flops(node).constant() > kMostFlops) return true;
  const int64_t made = elements_in(node.outputs);
  if (made <= (node.has(Trait::Contraction) || node.is(ops::kGather) ? kSmallIfDear : kAlwaysSmall)) return false;
  const int64_t given = elements_in(node.inputs);
  if (serves_as_weights(node.output())) return made > std::max(given, kMostWeightsGrown);
  return made > std::max(given, kMostElementsGrown) || made / kMostGrowth > given;
}

std::vector<Value*> fold(Graph& graph, const Node& node) {
  if (!is_constant(node) || (node.is(ops::kDequantize) && node.output()->rank() > 1))
    return {};  // Weights keep 8 bits.
  if (is_too_dear(node)) return {};

  std::vector<Tensor> inputs;
  for (const Value* input : node.inputs) inputs.push_back(*input->constant);
  std::vector<Value*> results;
  try {
    for (Tensor& tensor : ops::evaluate(node, inputs)) results.push_back(graph.add_constant(std::move(tensor)));
  } catch (const Error& error) {
    // An index out of range is for a run to report: the node may lie in a branch that none takes.
    if (error.kind() != ErrorKind::BadInput) throw;
  }
  return results;
}

}  // namespace

bool fold_constants(Graph& graph) { return rewrite(graph, fold); }

}  // namespace eaves::passes
