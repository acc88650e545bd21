#include <algorithm>
#include <unordered_set>

#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/selection.h"
#include "passes/batching.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

using Values = std::vector<Value*>;

constexpr int kLongestChain = 200;

/// Whether a node takes a launch of its own, with too little work to fill a device.
bool is_serial(const Node* node) { return node->is(ops::kSuppressOverlaps) || node->is(ops::kTopK); }

struct Merged : Batch {
  bool saves = false;  ///< Whether serial nodes were merged on the way to it.
};

/// Follows chains back for as long as they do the same, and computes them as one. The originals stay until they are
/// dead.
class Batcher {
 public:
  explicit Batcher(Graph& graph) : graph_(graph) {}

  /// The tensors have one type.
  Merged batch(const Values& chains, int depth = 0) {
    if (std::ranges::count(chains, chains[0]) == std::ssize(chains)) return {{chains[0], true}};
    if (const auto found = batches_.find(chains); found != batches_.end()) return found->second;
    std::optional<Merged> result = depth < kLongestChain ? merged_step(chains, depth) : std::nullopt;
    if (!result) {
      Values rows;
      for (Value* value : chains) rows.push_back(ops::reshape(graph_, value, prepended(1, value->shape())));
      result = Merged{{ops::concat(graph_, rows, 0)}};
    }
    return batches_.emplace(chains, *result).first->second;
  }

 private:
  static bool are_alike(const Node& a, const Node* b) {
    return b != nullptr && b->is(*a.primitive) && b->output()->type == a.output()->type &&
           std::ranges::equal(a.inputs, b->inputs, {}, &Value::type, &Value::type);
  }

  std::optional<Merged> merged_step(const Values& chains, int depth) {
    const Node* first = chains[0]->producer;
    if (first == nullptr || !can_batch(*first) ||
        !std::ranges::all_of(chains, [&](const Value* value) { return are_alike(*first, value->producer); }))
      return std::nullopt;
    const bool are_same =
        std::ranges::all_of(chains, [&](const Value* v) { return v->producer->attributes == first->attributes; });
    if (!are_same && !first->is(ops::kSlice)) return std::nullopt;

    std::vector<Batch> operands;
    bool saves = is_serial(first);
    for (size_t i = 0; i < first->inputs.size(); ++i) {
      Values inputs;
      for (const Value* value : chains) inputs.push_back(value->producer->inputs[i]);
      const Merged operand = batch(inputs, depth + 1);
      operands.push_back({operand.value, operand.is_shared});
      saves |= operand.saves;
    }
    if (are_same && std::ranges::all_of(operands, &Batch::is_shared)) return std::nullopt;
    Sources sources;
    for (const Value* value : chains) std::ranges::copy(value->producer->sources, std::back_inserter(sources));
    graph_.set_origin(merged({}, sources));
    Value* value = are_same ? batched(graph_, *first, operands, chains.size()) : sliding(chains, operands[0]);
    if (value == nullptr) return std::nullopt;
    return Merged{{value}, saves};
  }

  /// Slices that start at even distances, such as the columns of a matrix. Null for others.
  Value* sliding(const Values& chains, const Batch& input) {
    const ops::Slicing first = ops::Slicing::of(*chains[0]->producer);
    const Shape second = ops::Slicing::of(*chains[1]->producer).starts;
    const auto starts_of = [&](const Expr& chain) {
      Shape starts = first.starts;
      for (size_t axis = 0; axis < starts.size(); ++axis)
        starts[axis] = starts[axis] + chain * (second[axis] - starts[axis]);
      return starts;
    };
    for (size_t chain = 0; chain < chains.size(); ++chain) {
      const ops::Slicing own = ops::Slicing::of(*chains[chain]->producer);
      if (own.starts != starts_of(chain) || own.steps != first.steps) return nullptr;
    }
    return ops::indexed(graph_, prepended(chains.size(), first.sizes), [&](ops::Reader& at, const Index& i) {
      Index source = starts_of(i[0]);
      for (size_t axis = 0; axis < source.size(); ++axis) source[axis] = source[axis] + i[axis + 1] * first.steps[axis];
      return at(input.value, input.is_shared ? source : prepended(i[0], source));
    });
  }

  Graph& graph_;
  std::map<Values, Merged> batches_;
};

}  // namespace

bool merge_chains(Graph& graph) {
  if (std::ranges::count_if(graph.nodes(), is_serial) < 2) return false;
  Batcher batcher(graph);
  std::vector<std::pair<Value*, Value*>> replacements;
  // Chains of chains, such as the images that hold the classes, wait until the inner ones are merged.
  std::unordered_set<const Node*> waiting;
  for (const Node* node : graph.nodes()) {
    if (std::ranges::any_of(node->inputs, [&](const Value* input) { return waiting.contains(input->producer); }))
      waiting.insert(node);
    if (waiting.contains(node) || !node->is(ops::kConcat) || ops::axis_of(*node) != 0 || node->inputs.size() < 2 ||
        std::ranges::count(node->inputs, node->inputs[0]->type, &Value::type) != std::ssize(node->inputs))
      continue;
    graph.set_origin(node->sources);
    const Merged batch = batcher.batch(node->inputs);
    graph.set_origin(node->sources);
    if (!batch.saves) continue;
    waiting.insert(node);
    replacements.emplace_back(node->output(), ops::reshape(graph, batch.value, node->output()->shape()));
  }
  for (const auto& [old, replacement] : replacements) graph.replace(old, replacement);
  graph.set_origin({});
  graph.tidy();
  return !replacements.empty();
}

}  // namespace eaves::passes
