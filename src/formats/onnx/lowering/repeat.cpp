#include "formats/onnx/lowering/repeat.h"

#include "base/fail.h"
#include "formats/common/size_arithmetic.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/compose.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

struct Region {
  Graph graph;
  std::vector<TensorType> stacked;
  bool may_stop = false;
};

Results inputs_like(Graph& region, const Results& values) {
  Results inputs;
  for (const Value* value : values) inputs.push_back(region.add_input(value->name, value->type));
  return inputs;
}

/// A shape that varies is valid, but a Loop's memory is planned once. One that may not vary is checked in the run.
Value* steady(Graph& region, Value* next, const Value& first) {
  if (next->dtype() == first.dtype() && may_equal(next->shape(), first.shape()))
    return reshaped(region, next, first.shape());
  fail(next->dtype() == first.dtype() ? ErrorKind::Unsupported : ErrorKind::BadInput,
       "'{}' differs between its iterations: {} and {}", next->name, to_string(first.type), to_string(next->type));
}

Value* with_row(Graph& region, Value* stack, Value* number, Value* row) {
  Value* rows =
      ops::generate(region, with_axis(Shape(stack->rank(), 1), 0, stack->shape()[0]), Expr::argument(0, DType::Int64));
  const auto update = [](const Expr& position, const Expr& wanted, const Expr& fresh, const Expr& old) {
    return select(equal(position, wanted), fresh, old);
  };
  return ops::map(region, update, rows, number, row, stack);
}

/// Carries `stacks` too, and writes the stacked values into them. Without any, those are dropped.
Region lower_region(Scope& outer, const Results& carried, const Results& stacks, const Results& invariant,
                    const Body& body) {
  Region region;
  Graph& graph = region.graph;
  Scope scope = outer.loop_body(graph);
  Iteration iteration{graph.add_input({}, {DType::Int64, {}}), inputs_like(graph, carried)};
  const Results inner_stacks = inputs_like(graph, stacks);
  iteration.invariant = inputs_like(graph, invariant);

  const Outcome outcome = body(scope, iteration);
  Value* goes_on = outcome.goes_on != nullptr ? outcome.goes_on : scalar_of(graph, Expr::boolean(true));
  region.may_stop = ops::known_elements(*goes_on) != std::vector{Expr::boolean(true)};
  graph.add_output({}, goes_on);
  for (size_t i = 0; i < carried.size(); ++i) graph.add_output({}, steady(graph, outcome.carried[i], *carried[i]));
  for (size_t i = 0; i < stacks.size(); ++i)
    graph.add_output({}, with_row(graph, inner_stacks[i], iteration.number, outcome.stacked[i]));
  for (const Value* row : outcome.stacked) region.stacked.push_back(row->type);
  graph.tidy();
  return region;
}

void refuse_sizes_from_inside(const Region& region) {
  for (const Node* node : region.graph.nodes()) {
    if (!node->is(ops::kReadSize)) continue;
    const ops::DataSize found = ops::DataSize::of(*node);
    for (const TensorType& row : region.stacked)
      if (mentions(product(row.shape), found.symbol->name))
        fail(ErrorKind::Unsupported, "it stacks a tensor whose size {} finds in each iteration", found.origin);
  }
}

/// How often a loop runs. If its body decides that, only running it tells.
Expr count_iterations(Scope& scope, Value* trips, Value* condition, Results carried, const Results& invariant,
                      const Body& body, bool may_stop) {
  Graph& graph = scope.graph();
  if (!may_stop) {
    Value* count = ops::map(
        graph, [](const Expr& most, const Expr& starts) { return select(starts, max(most, 0), 0); }, trips, condition);
    const std::optional<std::vector<Expr>> known = ops::known_elements(*count);
    return known ? as_size(known->front()) : ops::read_count(graph, count);
  }
  carried.push_back(scalar_of(graph, 0));
  const Results last = repeat(scope, trips, condition, carried, invariant, [&](Scope& inner, Iteration iteration) {
    iteration.carried.pop_back();
    Outcome outcome = body(inner, iteration);
    outcome.carried.push_back(ops::map(inner.graph(), [](const Expr& number) { return number + 1; }, iteration.number));
    outcome.stacked.clear();
    return outcome;
  });
  return ops::read_count(graph, last.back());
}

}  // namespace

Results repeat(Scope& scope, Value* trips, Value* condition, const Results& carried, const Results& invariant,
               const Body& body) {
  Graph& graph = scope.graph();
  Region region = lower_region(scope, carried, {}, invariant, body);
  Results state = carried;
  if (!region.stacked.empty()) {
    // Only now are the stacks' types known.
    refuse_sizes_from_inside(region);
    const Expr count = count_iterations(scope, trips, condition, carried, invariant, body, region.may_stop);
    Results stacks;
    for (const TensorType& row : region.stacked)
      stacks.push_back(zeros(graph, row.dtype, joined({{count}, row.shape})));
    region = lower_region(scope, carried, stacks, invariant, body);
    state.insert(state.end(), stacks.begin(), stacks.end());
  }
  if (state.empty()) return {};
  return ops::loop(graph, trips, condition, state, invariant, std::move(region.graph))->outputs;
}

Results repeat(Scope& scope, const Expr& trips, const Results& carried, const Results& invariant, const Body& body) {
  Graph& graph = scope.graph();
  return repeat(scope, scalar_of(graph, trips), scalar_of(graph, Expr::boolean(true)), carried, invariant, body);
}

}  // namespace eaves::onnx
