#include <algorithm>
#include <unordered_map>

#include "base/ceilings.h"
#include "base/elements.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"
#include "ops/movement.h"
#include "passes/batching.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

using Values = std::vector<Value*>;

constexpr int64_t kMostUnrolled = 8;

std::optional<int64_t> known(const Value* scalar) {
  if (!scalar->constant) return std::nullopt;
  return integers_of(*scalar->constant)[0];
}

/// Copies the nodes of `region` into `graph`, where they read `inputs` and also come from `sources`.
Values splice(Graph& graph, const Graph& region, std::span<Value* const> inputs, const Sources& sources) {
  std::unordered_map<const Value*, Value*> copies;
  for (size_t i = 0; i < inputs.size(); ++i) copies[region.inputs()[i]] = inputs[i];
  const auto copy_of = [&](const Value* value) {
    if (value->constant && !copies.contains(value)) copies[value] = graph.add_constant(*value->constant, value->name);
    return copies.at(value);
  };
  for (const Node* node : region.nodes()) {
    Values operands;
    for (const Value* input : node->inputs) operands.push_back(copy_of(input));
    std::vector<Graph> inner;
    for (const Graph& nested : node->regions) inner.push_back(nested.clone());
    graph.set_origin(merged(node->sources, sources));
    const Node* copy = graph.add_node(*node->primitive, operands, node->attributes, std::move(inner));
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      copy->outputs[i]->name = node->outputs[i]->name;
      copies[node->outputs[i]] = copy->outputs[i];
    }
  }
  Values outputs;
  for (const Graph::Output& output : region.outputs()) outputs.push_back(copy_of(output.value));
  return outputs;
}

/// How often a Loop runs, if that is known.
std::optional<int64_t> trip_count(const Node& loop) {
  const auto trips = known(loop.inputs[0]);
  const auto starts = known(loop.inputs[1]);
  if (starts == 0 || trips.value_or(1) <= 0) return 0;
  if (!trips || !starts) return std::nullopt;
  const auto continues = known(loop.regions[0].outputs()[0].value);
  if (trips == 1 || continues == 0) return 1;
  return continues ? trips : std::nullopt;
}

/// Whether a Loop's stacks can be put together from the rows of this many trips.
bool fills_stacks(const Node& loop, int64_t trips) {
  return carried_count(loop) == loop.outputs.size() || (trips > 0 && loop.outputs.back()->shape()[0] == trips);
}

/// The most nodes that a region can become. A loop in it may be unrolled as soon as it is known how often that runs.
double unrolled_size(const Graph& region) {
  double size = 0;
  for (const Node* node : region.nodes()) {
    const int64_t trips = node->is(ops::kLoop) ? trip_count(*node).value_or(kMostUnrolled) : 1;
    for (const Graph& inner : node->regions)
      size += static_cast<double>(trips <= kMostUnrolled ? trips : 1) * unrolled_size(inner);
    ++size;
  }
  return size;
}

bool is_worth_unrolling(const Graph& graph, const Node& loop, int64_t trips) {
  if (trips <= 1) return true;
  const double added = static_cast<double>(trips) * unrolled_size(loop.regions[0]);
  return trips <= kMostUnrolled && may_unroll_to(added, static_cast<int64_t>(graph.node_count())) &&
         !can_vectorise(graph, loop);
}

Values unroll(Graph& graph, const Node& loop, int64_t trips) {
  const auto carried = static_cast<ptrdiff_t>(carried_count(loop));
  // The first entry is the iteration's number going into the body, and the condition coming out.
  Values state(loop.inputs.begin() + 1, loop.inputs.end());
  std::vector<Values> stacks(ops::stack_count(loop.attributes));
  for (int64_t iteration = 0; iteration < trips; ++iteration) {
    state[0] = graph.add_constant(tensor_of_integers(DType::Int64, {}, std::span(&iteration, 1)));
    const Values results = splice(graph, loop.regions[0], state, loop.sources);
    std::copy_n(results.begin(), 1 + carried, state.begin());
    for (size_t i = 0; i < stacks.size(); ++i) {
      Shape shape = loop.outputs[carried + i]->shape();
      shape[0] = 1;
      stacks[i].push_back(ops::reshape(graph, results[1 + carried + i], shape));
    }
  }
  Values results(state.begin() + 1, state.begin() + 1 + carried);
  for (const Values& rows : stacks) results.push_back(ops::concat(graph, rows, 0));
  return results;
}

/// A region whose last inputs, which are given `fixed`, hold the constants among those instead.
Graph with_constants(const Graph& region, std::span<Value* const> fixed) {
  Graph result;
  Values inputs;
  const size_t varying = region.inputs().size() - fixed.size();
  for (const Value* input : region.inputs()) {
    const Value* given = inputs.size() < varying ? input : fixed[inputs.size() - varying];
    inputs.push_back(given->constant ? result.add_constant(*given->constant, given->name)
                                     : result.add_input(input->name, input->type));
  }
  const Values outputs = splice(result, region, inputs, {});
  for (size_t i = 0; i < outputs.size(); ++i) result.add_output(region.outputs()[i].name, outputs[i]);
  result.tidy();
  return result;
}

/// Weights must be constants of the region itself for it to fold and pack them.
Values move_constants_inside(Graph& graph, const Node& node, size_t first_fixed) {
  const auto fixed = std::span(node.inputs).subspan(first_fixed);
  Values operands(node.inputs.data(), fixed.data());
  std::ranges::copy_if(fixed, std::back_inserter(operands), [](const Value* value) { return !value->constant; });
  if (operands.size() == node.inputs.size()) return {};
  std::vector<Graph> regions;
  for (const Graph& region : node.regions) regions.push_back(with_constants(region, fixed));
  return graph.add_node(*node.primitive, operands, node.attributes, std::move(regions))->outputs;
}

Values resolve(Graph& graph, const Node& node) {
  if (ops::reads_sizes_inside(node)) return {};  // The graph around it has its stages already.
  if (node.is(ops::kIf)) {
    const auto condition = known(node.inputs[0]);
    if (!condition) return move_constants_inside(graph, node, 1);
    return splice(graph, node.regions[*condition != 0 ? 0 : 1], std::span(node.inputs).subspan(1), node.sources);
  }
  if (node.is(ops::kLoop)) {
    const auto trips = trip_count(node);
    if (trips && fills_stacks(node, *trips) && is_worth_unrolling(graph, node, *trips))
      return unroll(graph, node, *trips);
    return move_constants_inside(graph, node, 2 + carried_count(node));
  }
  return {};
}

}  // namespace

bool resolve_control_flow(Graph& graph) { return rewrite(graph, resolve); }

}  // namespace eaves::passes
