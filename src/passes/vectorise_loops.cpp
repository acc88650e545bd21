#include <algorithm>
#include <unordered_map>

#include "base/elements.h"
#include "ops/compose.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "passes/batching.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

using Values = std::vector<Value*>;

/// A loop may be there to save memory. So its tensors must be small, or no larger than those around it.
constexpr int64_t kAlwaysSmall = 1 << 22;

bool is_true(const Value* scalar) { return scalar->constant && integers_of(*scalar->constant)[0] != 0; }

int64_t most_elements(const Values& values) {
  int64_t most = 0;
  for (const Value* value : values) most = std::max(most, product(value->shape())->range.max);
  return most;
}

/// Computes what it can of a Loop's body for all iterations at once.
class Vectoriser {
 public:
  Vectoriser(Graph& graph, const Node& loop, size_t carried) : graph_(graph), trips_(loop.outputs.back()->shape()[0]) {
    const Graph& body = loop.regions[0];
    batches_[body.inputs()[0]] = {ops::generate(graph, {trips_}, Expr::argument(0, DType::Int64))};
    for (size_t i = 1 + carried; i < body.inputs().size(); ++i) batches_[body.inputs()[i]] = {loop.inputs[i + 1], true};
    for (const Node* node : body.nodes()) {
      graph.set_origin(merged(node->sources, loop.sources));
      add(*node);
    }
  }

  /// Null if the rows cannot be computed at once.
  Value* stack_of(const Value* row) {
    const Batch batch = batch_of(row);
    return batch.is_shared ? ops::broadcast(graph_, batch.value, prepended(trips_, row->shape())) : batch.value;
  }

 private:
  Batch batch_of(const Value* value) {
    if (value->constant && !batches_.contains(value))
      batches_[value] = {graph_.add_constant(*value->constant, value->name), true};
    return batches_[value];
  }

  void add(const Node& node) {
    std::vector<Batch> operands;
    Values values;
    for (const Value* input : node.inputs) values.push_back(operands.emplace_back(batch_of(input)).value);
    if (std::ranges::count(values, nullptr) != 0) return;
    if (std::ranges::all_of(operands, &Batch::is_shared)) {
      const Node* once = graph_.add_node(*node.primitive, values, node.attributes);
      for (size_t i = 0; i < node.outputs.size(); ++i) batches_[node.outputs[i]] = {once->outputs[i], true};
    } else {
      batches_[node.output()] = {batched(graph_, node, operands, trips_)};
    }
  }

  Graph& graph_;
  Expr trips_;
  std::unordered_map<const Value*, Batch> batches_;
};

}  // namespace

bool can_vectorise(const Graph& graph, const Node& loop) {
  const Graph& body = loop.regions[0];
  const size_t carried = carried_count(loop);
  for (size_t i = 0; i < carried; ++i) {
    const Value* inside = body.inputs()[1 + i];
    if (!loop.outputs[i]->users.empty() || graph.is_output(loop.outputs[i]) || !inside->users.empty()) return false;
  }
  const int64_t room = std::max({kAlwaysSmall, most_elements(loop.inputs), most_elements(loop.outputs)});
  const auto fits = [&](const Node* node) { return can_batch(*node) && most_elements(node->outputs) <= room; };
  return carried < loop.outputs.size() && is_true(loop.inputs[1]) && is_true(body.outputs()[0].value) &&
         ops::known_elements(*loop.inputs[0]) == std::vector{loop.outputs.back()->shape()[0]} &&
         std::ranges::all_of(body.nodes(), fits);
}

bool vectorise_loops(Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), [](const Node* node) { return node->is(ops::kLoop); })) return false;
  bool changed = false;
  for (const Node* loop : graph.nodes()) {
    if (!loop->is(ops::kLoop) || !can_vectorise(graph, *loop)) continue;
    const size_t carried = carried_count(*loop);
    Vectoriser vectoriser(graph, *loop, carried);
    Values stacks;
    for (const Graph::Output& row : std::span(loop->regions[0].outputs()).subspan(1 + carried))
      stacks.push_back(vectoriser.stack_of(row.value));
    if (std::ranges::count(stacks, nullptr) != 0) continue;
    for (size_t i = 0; i < stacks.size(); ++i) graph.replace(loop->outputs[carried + i], stacks[i]);
    changed = true;
  }
  graph.set_origin({});
  graph.tidy();
  return changed;
}

}  // namespace eaves::passes
