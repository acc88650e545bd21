#include "formats/onnx/lowering/repeat.h"

#include <algorithm>

#include "base/fail.h"
#include "formats/common/counted_loops.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/compose.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

struct Region {
  Graph graph;
  bool has_stacks = false;
  bool may_stop = false;
};

Results inputs_like(Graph& region, const Results& values) {
  Results inputs;
  for (const Value* value : values) inputs.push_back(region.add_input(value->name, value->type));
  return inputs;
}

/// Whether two sizes are equal when all free sizes are one ordinary number, as two spellings of one size are.
bool look_alike(const Expr& a, const Expr& b) {
  static constexpr int64_t kOrdinary = 192;
  const auto sample = [](const Expr& part) {
    return part.op() == Op::Symbol ? Expr(std::clamp(kOrdinary, part->range.min, part->range.max)) : part;
  };
  return a == b || !differ(transform(a, sample), transform(b, sample));
}

/// A region's memory is planned once. Sizes that are only taken to be equal are checked in the run.
Value* steady(Scope& region, Value* next, const Value& first) {
  require(next->dtype() == first.dtype(), "'{}' differs between its iterations: {} and {}", next->name,
          to_string(first.type), to_string(next->type));
  const auto stays = [](const Expr& now, const Expr& before) {
    return now.is_constant() || before.is_constant() ? !differ(now, before) : look_alike(now, before);
  };
  if (!std::ranges::equal(next->shape(), first.shape(), stays) || ops::is_sized_within(region.graph(), next->shape()))
    region.give_up_region(text("the shape of '{}'", next->name));
  return reshaped(region.graph(), next, first.shape());
}

Region lower_region(Scope& outer, const Results& carried, const Results& invariant, const Body& body) {
  Region region;
  Graph& graph = region.graph;
  Scope scope = outer.loop_body(graph);
  Iteration iteration{graph.add_input({}, {DType::Int64, {}}), inputs_like(graph, carried)};
  iteration.invariant = inputs_like(graph, invariant);
  scope.set_trip(iteration.number);

  const Outcome outcome = body(scope, iteration);
  Value* goes_on = outcome.goes_on != nullptr ? outcome.goes_on : scalar_of(graph, Expr::boolean(true));
  region.may_stop = ops::known_elements(*goes_on) != std::vector{Expr::boolean(true)};
  region.has_stacks = !outcome.stacked.empty();
  graph.add_output({}, goes_on);
  for (size_t i = 0; i < carried.size(); ++i) graph.add_output({}, steady(scope, outcome.carried[i], *carried[i]));
  for (Value* row : outcome.stacked) {
    if (ops::is_sized_within(graph, row->shape())) scope.give_up_region(text("the shape of '{}'", row->name));
    graph.add_output({}, row);
  }
  graph.tidy();
  return region;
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
  const int64_t first_ticket = scope.next_ticket();
  Region region = lower_region(scope, carried, invariant, body);
  if (carried.empty() && !region.has_stacks) return {};
  const formats::Counters counters(region.graph, carried);
  if (const std::optional<Expr> count = counters.trips(*trips, *condition)) {
    counters.simplify_body();
    trips = scalar_of(scope.graph(), *count);
    condition = scalar_of(scope.graph(), Expr::boolean(true));
    region.may_stop = false;
  }
  Expr height = 0;
  if (region.has_stacks) {
    if (region.may_stop) scope.rewind_tickets(first_ticket);  // The run that counts must draw the same numbers.
    height = count_iterations(scope, trips, condition, carried, invariant, body, region.may_stop);
  }
  return ops::loop(scope.graph(), trips, condition, carried, invariant, std::move(region.graph), height)->outputs;
}

Results repeat(Scope& scope, const Expr& trips, const Results& carried, const Results& invariant, const Body& body) {
  Graph& graph = scope.graph();
  return repeat(scope, scalar_of(graph, trips), scalar_of(graph, Expr::boolean(true)), carried, invariant, body);
}

}  // namespace eaves::onnx
