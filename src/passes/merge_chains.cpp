#include <algorithm>

#include "base/fail.h"
#include "ops/elementwise.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "ops/selection.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

using Values = std::vector<Value*>;

constexpr int kLongestChain = 200;

/// Whether a node takes a launch of its own, with too little work to fill a device.
bool is_serial(const Node* node) { return node->is(ops::kSuppressOverlaps) || node->is(ops::kTopK); }

Shape prepended(const Expr& first, Shape rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

/// Corresponding tensors of several chains.
struct Batch {
  Value* value;
  bool is_shared = false;  ///< Whether all chains have this one tensor. Otherwise its first axis counts the chains.
  bool saves = false;      ///< Whether serial nodes were merged on the way to it.
};

/// Sends a primitive's loads to one chain of its batched operands.
class ChainOperands final : public Operands {
 public:
  ChainOperands(ops::Reader& at, std::span<const Batch> operands, Expr chain)
      : at_(at), operands_(operands), chain_(std::move(chain)) {}

  Expr load(size_t operand, const Index& index, const Expr& guard) override {
    const Batch& batch = operands_[operand];
    return at_(batch.value, batch.is_shared ? index : prepended(chain_, index), guard);
  }

  Expr reduce(Op /*combiner*/, const Shape& /*extents*/, const std::function<Expr(const Index&)>& /*body*/) override {
    broken("only a reduction reduces");
  }

 private:
  ops::Reader& at_;
  std::span<const Batch> operands_;
  Expr chain_;
};

/// Follows chains back for as long as they do the same, and computes them as one. The originals stay until they are
/// dead.
class Batcher {
 public:
  explicit Batcher(Graph& graph) : graph_(graph) {}

  /// The tensors have one type.
  Batch batch(const Values& chains, int depth = 0) {
    if (std::ranges::count(chains, chains[0]) == std::ssize(chains)) return {chains[0], true};
    if (const auto found = batches_.find(chains); found != batches_.end()) return found->second;
    std::optional<Batch> result = depth < kLongestChain ? merged_step(chains, depth) : std::nullopt;
    if (!result) {
      Values rows;
      for (Value* value : chains) rows.push_back(ops::reshape(graph_, value, prepended(1, value->shape())));
      result = {ops::concat(graph_, rows, 0)};
    }
    return batches_.emplace(chains, *result).first->second;
  }

 private:
  static bool can_batch(const Node& node) {
    return is_serial(&node) || node.is(ops::kReduce) ||
           (node.primitive->element != nullptr && !node.has(Trait::Reduction));
  }

  static bool are_alike(const Node& a, const Node* b) {
    return b != nullptr && b->is(*a.primitive) && b->output()->type == a.output()->type &&
           std::ranges::equal(a.inputs, b->inputs, {}, &Value::type, &Value::type);
  }

  std::optional<Batch> merged_step(const Values& chains, int depth) {
    const Node* first = chains[0]->producer;
    if (first == nullptr || !can_batch(*first) || !is_proven(*first) ||
        !std::ranges::all_of(chains, [&](const Value* value) { return are_alike(*first, value->producer); }))
      return std::nullopt;
    const bool are_same =
        std::ranges::all_of(chains, [&](const Value* v) { return v->producer->attributes == first->attributes; });
    if (!are_same && !first->is(ops::kSlice)) return std::nullopt;

    std::vector<Batch> operands;
    for (size_t i = 0; i < first->inputs.size(); ++i) {
      Values inputs;
      for (const Value* value : chains) inputs.push_back(value->producer->inputs[i]);
      operands.push_back(batch(inputs, depth + 1));
    }
    Sources sources;
    for (const Value* value : chains) sources = merged(std::move(sources), value->producer->sources);
    graph_.set_origin(std::move(sources));
    Value* value = are_same ? for_all(*first, operands, std::ssize(chains)) : sliding(chains, operands[0]);
    if (value == nullptr) return std::nullopt;
    return Batch{value, false, is_serial(first) || std::ranges::any_of(operands, &Batch::saves)};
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

  Value* for_all(const Node& node, std::span<const Batch> operands, int64_t count) {
    if (std::ranges::all_of(operands, &Batch::is_shared)) return nullptr;
    const Shape shape = prepended(count, node.output()->shape());
    if (node.is(ops::kSuppressOverlaps)) return suppression(node, operands, shape);
    if (node.is(ops::kReshape)) return ops::reshape(graph_, operands[0].value, shape);
    if (node.is(ops::kTopK)) {
      Attributes attributes = node.attributes;
      attributes.set("axis", ops::axis_of(node) + 1);
      return graph_.add_node(ops::kTopK, {operands[0].value}, attributes)->output();
    }
    if (node.is(ops::kReduce)) {
      Dims axes = ops::axes_of(node);
      for (int64_t& axis : axes) ++axis;
      return ops::reduce(graph_, operands[0].value, ops::reduction_of(node), axes);
    }
    return ops::indexed(graph_, shape, [&](ops::Reader& at, const Index& i) {
      ChainOperands chain(at, operands, i[0]);
      return node.primitive->element(node, {i.begin() + 1, i.end()}, chain);
    });
  }

  /// Chains with the same boxes become classes, and others become images.
  Value* suppression(const Node& node, std::span<const Batch> operands, const Shape& shape) {
    const Shape& scores = node.inputs[1]->shape();
    if (scores[0] != 1 || operands[1].is_shared || !std::ranges::all_of(operands.subspan(2), &Batch::is_shared))
      return nullptr;
    Values inputs = node.inputs;
    if (operands[0].is_shared) {
      inputs[1] = ops::reshape(graph_, operands[1].value, {1, shape[0] * scores[1], scores[2]});
    } else {
      inputs[0] = ops::reshape(graph_, operands[0].value, {shape[0], scores[2], 4});
      inputs[1] = ops::reshape(graph_, operands[1].value, {shape[0], scores[1], scores[2]});
    }
    return ops::reshape(graph_, with_inputs(graph_, node, inputs), shape);
  }

  Graph& graph_;
  std::map<Values, Batch> batches_;
};

}  // namespace

bool merge_chains(Graph& graph) {
  if (std::ranges::count_if(graph.nodes(), is_serial) < 2) return false;
  Batcher batcher(graph);
  std::vector<std::pair<Value*, Value*>> replacements;
  for (const Node* node : graph.nodes()) {
    if (!node->is(ops::kConcat) || ops::axis_of(*node) != 0 || node->inputs.size() < 2 ||
        std::ranges::count(node->inputs, node->inputs[0]->type, &Value::type) != std::ssize(node->inputs))
      continue;
    graph.set_origin(node->sources);
    const Batch batch = batcher.batch(node->inputs);
    graph.set_origin(node->sources);
    if (!batch.saves) continue;
    replacements.emplace_back(node->output(), ops::reshape(graph, batch.value, node->output()->shape()));
  }
  for (const auto& [old, replacement] : replacements) graph.replace(old, replacement);
  graph.set_origin({});
  graph.tidy();
  return !replacements.empty();
}

}  // namespace eaves::passes
