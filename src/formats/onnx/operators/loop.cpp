#include <algorithm>
#include <ranges>
#include <utility>

#include "base/ceilings.h"
#include "formats/onnx/lowering/captures.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/repeat.h"
#include "formats/onnx/lowering/subgraphs.h"
#include "model/prune.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

/// Some exporters declare a body's iteration and condition with shape [1].
Value* as_declared(Graph& graph, Value* scalar, const model::Declaration& declaration) {
  return reshaped(graph, scalar, Shape(declaration.shape ? declaration.shape->size() : 0, 1));
}

/// A size that is found in each iteration cannot shape the stack. Its declaration may.
Value* with_declared_sizes(Graph& graph, Value* row, const model::Declaration& declaration) {
  Shape shape = row->shape();
  for (size_t axis = 0; declaration.shape && declaration.shape->size() == shape.size() && axis < shape.size(); ++axis)
    if (const auto size = (*declaration.shape)[axis].size; size && !shape[axis].is_constant()) shape[axis] = *size;
  return reshaped(graph, row, shape);
}

/// The body takes the iteration, the condition and the carried values. It gives the last two, and then any to stack.
Outcome lower_iteration(const Call& call, Scope& scope, Value* number, const Results& carried) {
  Graph& graph = scope.graph();
  const model::Graph& body = call.subgraph("body");
  Results inputs = {as_declared(graph, number, body.inputs[0]),
                    as_declared(graph, scalar_of(graph, Expr::boolean(true)), body.inputs[1])};
  inputs.insert(inputs.end(), carried.begin(), carried.end());
  const Results results = lower_subgraph(scope, body, inputs);

  const auto stacked = results.begin() + 1 + std::ssize(carried);
  Outcome outcome{{results.begin() + 1, stacked}, {stacked, results.end()}};
  require(!has_collection(call, outcome.stacked), "it can stack only tensors");
  // The standard's text ignores this if the loop is given no condition, but exporters and runtimes do not.
  Value* goes_on = single(call, graph, results[0], DType::Bool, "body's condition");
  if (call.has("cond") || known_constant(*goes_on) != 1) outcome.goes_on = goes_on;
  return outcome;
}

/// Whether nothing but its trip count ends a loop: its body only hands on a condition that is true.
bool runs_all_trips(const Call& call) {
  const model::Graph& body = call.subgraph("body");
  std::string condition = body.outputs[0].name;
  const std::vector<const model::Node*> nodes = model::needed_nodes(body);
  for (const model::Node* node : std::views::reverse(nodes)) {
    if (std::ranges::count(node->outputs, condition) == 0) continue;
    if (node->op != "Identity" || !node->domain.empty() || node->inputs.size() != 1) return false;
    condition = node->inputs[0];
  }
  if (std::ranges::count(body.inputs, condition, &model::Declaration::name) != 0)
    return condition == body.inputs[1].name;
  return call.has("cond") && condition == call.node().inputs[1] &&
         std::ranges::count(body.initializers, condition, &model::Initializer::name) == 0;
}

/// Lowers each iteration in place, where sequences may grow and shapes change. With a `cause` it asks the request
/// whether the loop goes on. Without one it gives up instead.
std::optional<Results> unroll(const Call& call, int64_t trips, Results carried, const NeedsInlining* cause) {
  Graph& graph = call.graph();
  std::vector<Results> rows(call.node().outputs.size() - carried.size());
  const std::optional<int64_t> count = runs_all_trips(call) ? std::optional(trips) : std::nullopt;
  for (int64_t number = 0; number < trips; ++number) {
    if (cause != nullptr) check_iterations_in_place(count.value_or(number + 1), *cause);
    Scope scope = cause != nullptr ? call.scope().iteration_in_place(count) : call.scope().loop_body(graph);
    const int64_t before = scope.nodes_lowered();
    const Outcome outcome = lower_iteration(call, scope, scalar_of(graph, number), carried);
    const int64_t nodes_each = scope.nodes_lowered() - before;
    if (cause == nullptr && number + 1 < trips &&
        !may_unroll_to(static_cast<double>(nodes_each * (trips - number)), before))
      return std::nullopt;
    if (cause != nullptr) check_node_count(scope.copies() * nodes_each);
    carried = outcome.carried;
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(outcome.stacked[i]);
    if (outcome.goes_on == nullptr || number + 1 == trips) continue;
    const std::optional<int64_t> goes_on =
        cause != nullptr ? scope.settle(outcome.goes_on, *cause) : known_constant(*outcome.goes_on);
    if (!goes_on) return std::nullopt;
    if (*goes_on == 0) break;
  }
  for (const Results& stack : rows)
    carried.push_back(stack_of(graph, stack, call.subgraph("body").outputs[1 + carried.size()]));
  return carried;
}

/// The node by which the body appends to a carried tensor or sequence, if it does nothing else with that.
const model::Node* appender_of(const model::Graph& body, size_t carried) {
  const std::string& before = body.inputs[2 + carried].name;
  const std::string& after = body.outputs[1 + carried].name;
  const auto uses = [&](const std::string& tensor) {
    const auto reads = [&](const model::Node& node) {
      return std::ranges::count(model::tensors_read(node), tensor) != 0;
    };
    return std::ranges::count_if(body.nodes, reads) +
           std::ranges::count(body.outputs, tensor, &model::Declaration::name);
  };
  const auto node = std::ranges::find(body.nodes, std::vector{after}, &model::Node::outputs);
  const bool only_appends = node != body.nodes.end() && node->domain.empty() && node->inputs.size() >= 2 &&
                            node->inputs[0] == before && std::ranges::count(node->inputs, before) == 1 &&
                            uses(before) == 1 && uses(after) == 1;
  return only_appends ? &*node : nullptr;
}

/// The axis along which the body appends to a carried value; 0 for a sequence.
std::optional<int64_t> appending_axis(const Call& call, size_t carried, const Value& first) {
  const model::Node* node = appender_of(call.subgraph("body"), carried);
  if (const Collection* sequence = call.scope().collection_of(&first)) {
    if (node == nullptr || node->op != "SequenceInsert" || node->inputs.size() != 2 || sequence->is_absent ||
        sequence->stack != nullptr)
      call.scope().give_up_region("the length of a sequence");
    return 0;
  }
  if (node == nullptr || node->op != "Concat" || !node->attributes.contains("axis")) return std::nullopt;
  const auto* axis = std::get_if<int64_t>(&node->attributes.at("axis"));
  if (axis == nullptr || *axis < -first.rank() || *axis >= first.rank()) return std::nullopt;
  return *axis < 0 ? *axis + first.rank() : *axis;
}

/// A tensor or a sequence like `first`, with nothing in it yet.
Value* emptied(Scope& scope, const Value& first, int64_t axis) {
  if (scope.collection_of(&first) != nullptr) return scope.collect({});
  return zeros(scope.graph(), first.dtype(), with_axis(first.shape(), axis, 0));
}

/// `first`, and then each of the stacked pieces, along an axis.
Value* appended(Scope& scope, Value* first, Value* pieces, int64_t axis) {
  if (const Collection* sequence = scope.collection_of(first)) return scope.collect({sequence->items, pieces});
  Graph& graph = scope.graph();
  const Shape merged = with_axis(first->shape(), axis, pieces->shape()[0] * pieces->shape()[1 + axis]);
  return ops::concat(graph, {first, reshaped(graph, with_axis_moved(graph, pieces, 0, axis), merged)}, axis);
}

/// What is only appended to is not carried: the body gets it empty, and what it makes of that is stacked.
Results lower_repeated(const Call& call, Value* trips, Value* condition, const Results& carried) {
  const model::Graph& body = call.subgraph("body");
  std::vector<std::optional<int64_t>> axes;
  Results steady;
  for (size_t i = 0; i < carried.size(); ++i) {
    axes.push_back(appending_axis(call, i, *carried[i]));
    if (!axes[i]) steady.push_back(carried[i]);
  }

  const Captures captures(call);
  const auto step = [&](Scope& scope, const Iteration& now) {
    captures.bind(scope, now.invariant);
    Results given;
    for (size_t i = 0, next = 0; i < carried.size(); ++i)
      given.push_back(axes[i] ? emptied(scope, *carried[i], *axes[i]) : now.carried[next++]);
    Outcome outcome = lower_iteration(call, scope, now.number, given);
    for (size_t i = 0; i < outcome.stacked.size(); ++i)
      outcome.stacked[i] = with_declared_sizes(scope.graph(), outcome.stacked[i], body.outputs[1 + carried.size() + i]);
    const Results next = std::exchange(outcome.carried, {});
    for (size_t i = 0; i < next.size(); ++i) {
      const Collection* sequence = scope.collection_of(next[i]);
      if (sequence != nullptr && !axes[i]) scope.give_up_region("the presence of an optional");
      (axes[i] ? outcome.stacked : outcome.carried).push_back(sequence != nullptr ? sequence->items[0] : next[i]);
    }
    return outcome;
  };
  const Results last = repeat(call.scope(), trips, condition, steady, captures.arguments(), step);

  Results results;
  auto next_steady = last.begin();
  const auto first_pieces = last.end() - (std::ssize(carried) - std::ssize(steady));
  auto next_pieces = first_pieces;
  for (size_t i = 0; i < carried.size(); ++i)
    results.push_back(axes[i] ? appended(call.scope(), carried[i], *next_pieces++, *axes[i]) : *next_steady++);
  results.insert(results.end(), next_steady, first_pieces);
  return results;
}

Results lower_loop(const Call& call) {
  constexpr int64_t kFewTrips = 8;
  constexpr int64_t kMostTripsWithSequences = 64;
  Graph& graph = call.graph();
  require(call.has("M") || call.has("cond"), "it has neither a trip count nor a condition, and would never end");
  Value* trips =
      call.has("M") ? single(call, graph, call.input("M"), DType::Int64, "input 'M'") : scalar_of(graph, INT64_MAX);
  Value* condition = call.has("cond") ? single(call, graph, call.input("cond"), DType::Bool, "input 'cond'")
                                      : scalar_of(graph, Expr::boolean(true));
  const Results carried(call.inputs().begin() + std::min<ptrdiff_t>(2, std::ssize(call.inputs())), call.inputs().end());
  require(std::ranges::count(carried, nullptr) == 0, "it leaves out the first value of a carried tensor");
  const model::Graph& body = call.subgraph("body");
  require_signature(body, carried.size() + 2, std::max(call.node().outputs.size(), carried.size()) + 1);
  require(call.node().outputs.size() >= carried.size(), "it has fewer outputs than its {} carried values",
          carried.size());

  const int64_t count = known_constant(*trips).value_or(INT64_MAX);
  if (known_constant(*condition) == 1 &&
      count <= (has_collection(call, carried) ? kMostTripsWithSequences : kFewTrips) &&
      (count > 0 || call.node().outputs.size() == carried.size())) {
    if (std::optional<Results> results = unroll(call, count, carried, nullptr)) return *std::move(results);
  }
  try {
    return lower_repeated(call, trips, condition, carried);
  } catch (const NeedsInlining& cause) {
    const bool starts = call.scope().settle(condition, cause) != 0;
    return unroll(call, starts ? call.scope().settle(trips, cause) : 0, carried, &cause).value();
  }
}

}  // namespace

std::vector<Operator> loop_operators() {
  return {
      {"Loop", 1, "M? cond? v_initial?*[]", "body", lower_loop},
  };
}

}  // namespace eaves::onnx
