#include "ops/control_flow.h"

#include <algorithm>

#include "formats/onnx/lowering/branch_counts.h"
#include "formats/onnx/lowering/captures.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/repeat.h"
#include "model/prune.h"
#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

Value* single(const Call& call, Graph& graph, Value* value, DType dtype, std::string_view what) {
  require(
      call.scope().collection_of(value) == nullptr && value->dtype() == dtype && !differ(product(value->shape()), 1),
      "its {} must be a single {}, but is {}", what, to_string(dtype), to_string(value->type));
  return reshaped(graph, value, {});
}

std::optional<int64_t> known_constant(const Value& scalar) {
  const std::optional<std::vector<Expr>> known = ops::known_elements(scalar);
  return known ? known->front().constant() : std::nullopt;
}

void require_signature(const model::Graph& subgraph, size_t inputs, size_t outputs) {
  require(subgraph.inputs.size() == inputs && subgraph.outputs.size() == outputs,
          "its subgraph '{}' has {} inputs and {} outputs, not {} and {}", subgraph.name, subgraph.inputs.size(),
          subgraph.outputs.size(), inputs, outputs);
}

Results lower_subgraph(Scope& scope, const model::Graph& subgraph, const Results& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) scope.bind(subgraph.inputs[i].name, inputs[i]);
  return scope.lower(subgraph);
}

bool has_collection(const Call& call, const Results& values) {
  return std::ranges::any_of(values, [&](const Value* value) { return call.scope().collection_of(value) != nullptr; });
}

// If

const model::Graph& branch_of(const Call& call, bool taken) {
  const model::Graph& branch = call.subgraph(taken ? "then_branch" : "else_branch");
  require_signature(branch, 0, call.node().outputs.size());
  return branch;
}

/// A branch as a region, still without outputs.
struct Branch {
  Graph region;
  Results results;

  Branch(const Call& call, bool taken, const Captures& captures) {
    Scope scope = call.scope().nested(region);
    Results inputs;
    for (const Value* argument : captures.arguments())
      inputs.push_back(region.add_input(argument->name, argument->type));
    captures.bind(scope, inputs);
    results = scope.lower(branch_of(call, taken));
  }
};

/// One result of an If, as each branch gives it.
struct Alternatives {
  std::string name;
  Value* yes;
  Value* no;
};

/// The tensors in which the branches give one result: more than one pair for a sequence.
std::vector<std::pair<Value*, Value*>> pairs_of(const Call& call, Value* a, Value* b, std::string_view name) {
  const Collection* first = call.scope().collection_of(a);
  const Collection* second = call.scope().collection_of(b);
  if (first == nullptr && second == nullptr) return {{a, b}};
  if (first == nullptr || second == nullptr || first->is_absent != second->is_absent ||
      first->items.size() != second->items.size())
    fail(ErrorKind::Unsupported, "'{}' holds a different number of tensors in each of its branches", name);
  std::vector<std::pair<Value*, Value*>> pairs;
  for (size_t i = 0; i < first->items.size(); ++i) pairs.emplace_back(first->items[i], second->items[i]);
  return pairs;
}

/// The shape that a result has outside.
Shape shape_of(const Call& call, Value* condition, const Alternatives& result) {
  Shape shape = result.yes->shape();
  if (shape == result.no->shape()) return shape;
  const Expr taken = cast(DType::Bool, call.scope().elements_of(condition).front());
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = select(taken, shape[axis], result.no->shape()[axis]);
  return shape;
}

/// Where the shapes differ, a vector with room for the other branch's tensor too.
Value* padded(Graph& graph, Value* tensor, const Alternatives& result) {
  if (result.yes->shape() == result.no->shape()) return tensor;
  const Expr count = product(tensor->shape());
  const Expr room = max(product(result.yes->shape()), product(result.no->shape()));
  return ops::pad(graph, reshaped(graph, tensor, {count}), {0}, {room - count}, ops::PadMode::Constant,
                  scalar_of(graph, Expr::integer(tensor->dtype(), 0)));
}

Value* unpadded(Graph& graph, Value* tensor, const Shape& shape) {
  return tensor->shape() == shape ? tensor : reshaped(graph, section(graph, tensor, 0, 0, product(shape)), shape);
}

Results join_in_one_if(const Call& call, Value* condition, const Results& arguments, Graph& yes, Graph& no,
                       const std::vector<Alternatives>& results) {
  std::vector<Shape> shapes;
  for (const Alternatives& result : results) {
    shapes.push_back(shape_of(call, condition, result));
    yes.add_output(result.name, padded(yes, result.yes, result));
    no.add_output(result.name, padded(no, result.no, result));
  }
  yes.tidy();
  no.tidy();
  Results tensors = ops::if_else(call.graph(), condition, arguments, std::move(yes), std::move(no))->outputs;
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i] = unpadded(call.graph(), tensors[i], shapes[i]);
  return tensors;
}

Results join_pieces(const Call& call, Value* condition, const Results& arguments, Graph& yes, Graph& no,
                    const std::vector<Alternatives>& results) {
  Graph& graph = call.graph();
  for (const Alternatives& result : results) {
    yes.add_output(result.name, result.yes);
    no.add_output(result.name, result.no);
  }
  yes.tidy();
  no.tidy();
  const Results if_yes = run_in_pieces(graph, condition, yes, arguments);
  const Results if_no =
      run_in_pieces(graph, ops::map(graph, [](const Expr& x) { return !x; }, condition), no, arguments);
  Results tensors;
  for (size_t i = 0; i < results.size(); ++i) {
    const Alternatives result{results[i].name, if_yes[i], if_no[i]};
    const auto choose = [](const Expr& taken, const Expr& a, const Expr& b) { return select(taken, a, b); };
    Value* chosen =
        ops::map(graph, choose, condition, padded(graph, result.yes, result), padded(graph, result.no, result));
    tensors.push_back(unpadded(graph, chosen, shape_of(call, condition, result)));
  }
  return tensors;
}

Results lower_if(const Call& call) {
  Graph& graph = call.graph();
  Value* condition = single(call, graph, call.input("cond"), DType::Bool, "input 'cond'");
  if (const std::optional<int64_t> known = known_constant(*condition))
    return call.scope().nested(graph).lower(branch_of(call, *known != 0));

  const Captures captures(call);
  Branch yes(call, true, captures);
  Branch no(call, false, captures);
  std::vector<Alternatives> alternatives;
  std::vector<std::optional<Collection>> collections;
  for (size_t i = 0; i < yes.results.size(); ++i) {
    const std::string& name = call.node().outputs[i];
    for (const auto& [a, b] : pairs_of(call, yes.results[i], no.results[i], name)) {
      if (a->dtype() != b->dtype() || a->rank() != b->rank()) {
        fail(a->dtype() == b->dtype() ? ErrorKind::Unsupported : ErrorKind::BadInput,
             "'{}' differs between its branches: {} and {}", name, to_string(a->type), to_string(b->type));
      }
      alternatives.push_back({name, a, b});
    }
    const Collection* collection = call.scope().collection_of(yes.results[i]);
    collections.push_back(collection != nullptr ? std::optional(*collection) : std::nullopt);
  }
  const auto join = need_cutting(yes.region, no.region) ? join_pieces : join_in_one_if;
  const Results tensors = join(call, condition, captures.arguments(), yes.region, no.region, alternatives);

  auto next_tensor = [&, position = size_t{0}]() mutable { return tensors[position++]; };
  Results results;
  for (std::optional<Collection>& collection : collections) {
    if (collection) std::ranges::generate(collection->items, std::ref(next_tensor));
    results.push_back(collection ? call.scope().collect(*collection) : next_tensor());
  }
  return results;
}

// Loop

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
  // A loop that is given no condition ignores its body's.
  if (call.has("cond")) outcome.goes_on = single(call, graph, results[0], DType::Bool, "body's condition");
  return outcome;
}

/// Lowers each iteration in place, where sequences may grow and shapes change. Nothing if only a run can tell how many
/// there are.
std::optional<Results> unroll(const Call& call, int64_t trips, Results carried) {
  Graph& graph = call.graph();
  std::vector<Results> rows(call.node().outputs.size() - carried.size());
  for (int64_t number = 0; number < trips; ++number) {
    Scope scope = call.scope().nested(graph);
    const Outcome outcome = lower_iteration(call, scope, scalar_of(graph, number), carried);
    carried = outcome.carried;
    for (size_t i = 0; i < rows.size(); ++i)
      rows[i].push_back(reshaped(graph, outcome.stacked[i], joined({{1}, outcome.stacked[i]->shape()})));
    const std::optional<int64_t> goes_on = outcome.goes_on != nullptr ? known_constant(*outcome.goes_on) : 1;
    if (!goes_on) return std::nullopt;
    if (*goes_on == 0) break;
  }
  for (const Results& stack : rows) carried.push_back(ops::concat(graph, stack, 0));
  return carried;
}

/// The axis along which the body appends to a carried tensor, if it does nothing else with it.
std::optional<int64_t> appending_axis(const model::Graph& body, size_t carried, const Value& first) {
  const std::string& before = body.inputs[2 + carried].name;
  const std::string& after = body.outputs[1 + carried].name;
  const auto uses = [&](const std::string& tensor) {
    const auto reads = [&](const model::Node& node) {
      return std::ranges::count(model::tensors_read(node), tensor) != 0;
    };
    return std::ranges::count_if(body.nodes, reads) +
           std::ranges::count(body.outputs, tensor, &model::Declaration::name);
  };
  const auto concat = std::ranges::find(body.nodes, std::vector{after}, &model::Node::outputs);
  if (concat == body.nodes.end() || concat->op != "Concat" || !concat->domain.empty() || concat->inputs.size() < 2 ||
      concat->inputs[0] != before || std::ranges::count(concat->inputs, before) != 1 || uses(before) != 1 ||
      uses(after) != 1 || !concat->attributes.contains("axis"))
    return std::nullopt;
  const auto* axis = std::get_if<int64_t>(&concat->attributes.at("axis"));
  if (axis == nullptr || *axis < -first.rank() || *axis >= first.rank()) return std::nullopt;
  return *axis < 0 ? *axis + first.rank() : *axis;
}

/// `first`, and then each of the stacked pieces, along an axis.
Value* appended(Graph& graph, Value* first, Value* pieces, int64_t axis) {
  const Shape merged = with_axis(first->shape(), axis, pieces->shape()[0] * pieces->shape()[1 + axis]);
  return ops::concat(graph, {first, reshaped(graph, with_axis_moved(graph, pieces, 0, axis), merged)}, axis);
}

/// A tensor that is only appended to is not carried: the body gets it empty, and what it makes of that is stacked.
Results lower_repeated(const Call& call, Value* trips, Value* condition, const Results& carried) {
  const model::Graph& body = call.subgraph("body");
  std::vector<std::optional<int64_t>> axes;
  Results steady;
  for (size_t i = 0; i < carried.size(); ++i) {
    axes.push_back(appending_axis(body, i, *carried[i]));
    if (!axes[i]) steady.push_back(carried[i]);
  }

  const Captures captures(call);
  const auto step = [&](Scope& scope, const Iteration& now) {
    captures.bind(scope, now.invariant);
    Results given;
    for (size_t i = 0, next = 0; i < carried.size(); ++i) {
      given.push_back(axes[i] ? zeros(scope.graph(), carried[i]->dtype(), with_axis(carried[i]->shape(), *axes[i], 0))
                              : now.carried[next++]);
    }
    Outcome outcome = lower_iteration(call, scope, now.number, given);
    require(!has_collection(call, outcome.carried), "its body turns a tensor into a sequence");
    for (size_t i = 0; i < outcome.stacked.size(); ++i)
      outcome.stacked[i] = with_declared_sizes(scope.graph(), outcome.stacked[i], body.outputs[1 + carried.size() + i]);
    const Results next = std::exchange(outcome.carried, {});
    for (size_t i = 0; i < next.size(); ++i) (axes[i] ? outcome.stacked : outcome.carried).push_back(next[i]);
    return outcome;
  };
  const Results last = repeat(call.scope(), trips, condition, steady, captures.arguments(), step);

  Results results;
  auto next_steady = last.begin();
  const auto first_pieces = last.end() - (std::ssize(carried) - std::ssize(steady));
  auto next_pieces = first_pieces;
  for (size_t i = 0; i < carried.size(); ++i)
    results.push_back(axes[i] ? appended(call.graph(), carried[i], *next_pieces++, *axes[i]) : *next_steady++);
  results.insert(results.end(), next_steady, first_pieces);
  return results;
}

Results lower_loop(const Call& call) {
  constexpr int64_t kFewTrips = 8;
  constexpr int64_t kMostTripsWithSequences = 4096;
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

  const bool carries_collection = has_collection(call, carried);
  const int64_t count = known_constant(*trips).value_or(INT64_MAX);
  if (known_constant(*condition) == 1 && count <= (carries_collection ? kMostTripsWithSequences : kFewTrips) &&
      (count > 0 || call.node().outputs.size() == carried.size())) {
    if (std::optional<Results> results = unroll(call, count, carried)) return *std::move(results);
  }
  if (carries_collection) {
    fail(ErrorKind::Unsupported,
         "it carries a sequence or an optional, and so needs a constant trip count of at most {}",
         kMostTripsWithSequences);
  }
  return lower_repeated(call, trips, condition, carried);
}

// Scan

/// A list with an entry for each scanned input or output, 0 by default.
Dims per_tensor(const Call& call, std::string_view name, size_t count) {
  Dims entries = call.has(name) ? call.integers(name) : Dims(count);
  require(entries.size() == count, "its '{}' is {}, but must have {} entries", name, to_string(entries), count);
  return entries;
}

int64_t scan_axis(int64_t axis, const Value& tensor) {
  require(-tensor.rank() <= axis && axis < tensor.rank(), "it scans along axis {} of {}", axis, to_string(tensor.type));
  return axis < 0 ? axis + tensor.rank() : axis;
}

Results scan(const Call& call, const Results& inputs, std::string_view directions_name) {
  Graph& graph = call.graph();
  const int64_t count = call.integer("num_scan_inputs");
  const int64_t states = std::ssize(inputs) - count;
  require(count > 0 && states >= 0 && states <= std::ssize(call.node().outputs),
          "its 'num_scan_inputs' is {}, but it has {} inputs and {} outputs", count, inputs.size(),
          call.node().outputs.size());
  const model::Graph& body = call.subgraph("body");
  require_signature(body, inputs.size(), call.node().outputs.size());

  const Dims axes = per_tensor(call, "scan_input_axes", count);
  const Dims directions = per_tensor(call, directions_name, count);
  Results invariant;
  for (int64_t i = 0; i < count; ++i) {
    Value* rows = with_axis_moved(graph, inputs[states + i], scan_axis(axes[i], *inputs[states + i]), 0);
    invariant.push_back(directions[i] != 0 ? flipped(graph, rows, 0) : rows);
    require(!differ(rows->shape()[0], invariant[0]->shape()[0]), "it scans {} rows of one input and {} of another",
            to_string(invariant[0]->shape()[0]), to_string(rows->shape()[0]));
  }
  const Captures captures(call);
  invariant.insert(invariant.end(), captures.arguments().begin(), captures.arguments().end());

  const auto step = [&](Scope& scope, const Iteration& now) {
    captures.bind(scope, std::span(now.invariant).subspan(count));
    Results arguments = now.carried;
    for (int64_t i = 0; i < count; ++i)
      arguments.push_back(ops::gather(scope.graph(), now.invariant[i], now.number, 0));
    const Results results = lower_subgraph(scope, body, arguments);
    require(!has_collection(call, results), "its body must give tensors");
    return Outcome{{results.begin(), results.begin() + states}, {results.begin() + states, results.end()}};
  };
  Results results =
      repeat(call.scope(), invariant[0]->shape()[0], {inputs.begin(), inputs.begin() + states}, invariant, step);

  const Dims output_axes = per_tensor(call, "scan_output_axes", results.size() - states);
  const Dims output_directions = per_tensor(call, "scan_output_directions", output_axes.size());
  for (size_t i = 0; i < output_axes.size(); ++i) {
    Value*& stack = results[states + i];
    if (output_directions[i] != 0) stack = flipped(graph, stack, 0);
    stack = with_axis_moved(graph, stack, 0, scan_axis(output_axes[i], *stack));
  }
  return results;
}

Results lower_scan(const Call& call) { return scan(call, call.inputs(), "scan_input_directions"); }

/// In opset 8 every tensor has a batch axis in front.
Results lower_batched_scan(const Call& call) {
  constexpr int64_t kMostBatches = 256;
  Graph& graph = call.graph();
  const Results inputs(call.inputs().begin() + 1, call.inputs().end());
  for (const Value* input : inputs) require(input->rank() > 0, "its inputs must have a batch axis");
  const int64_t batches = inputs[0]->shape()[0].constant().value_or(0);
  if (call.has("sequence_lens") || batches < 1 || batches > kMostBatches)
    fail(ErrorKind::Unsupported, "it has 'sequence_lens', or no fixed batch of 1 to {}; export it with opset 9",
         kMostBatches);

  std::vector<Results> parts(call.node().outputs.size());
  for (int64_t batch = 0; batch < batches; ++batch) {
    Results one;
    for (Value* input : inputs) one.push_back(ops::gather(graph, input, scalar_of(graph, batch), 0));
    const Results results = scan(call, one, "directions");
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i].push_back(reshaped(graph, results[i], joined({{1}, results[i]->shape()})));
  }
  Results results;
  for (const Results& batched : parts) results.push_back(ops::concat(graph, batched, 0));
  return results;
}

}  // namespace

std::vector<Operator> control_flow_operators() {
  return {
      {"If", 1, "cond", "then_branch else_branch", lower_if,
       "The branches must agree in rank, unless the condition is known when building."},
      {"Loop", 1, "M? cond? v_initial?*[]", "body", lower_loop,
       "Carried tensors keep their shapes or are only appended to, unless it has a constant trip count of at most 8."},
      {"Scan", 8, "sequence_lens? inputs*", "body directions num_scan_inputs", lower_batched_scan,
       "Opset 8 needs a fixed batch and no `sequence_lens`."},
      {"Scan", 9, "inputs*",
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
       lower_scan},
  };
}

}  // namespace eaves::onnx
