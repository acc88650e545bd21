#include <algorithm>

#include "base/ceilings.h"
#include "formats/onnx/lowering/captures.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/repeat.h"
#include "formats/onnx/lowering/subgraphs.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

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

/// What repeat() gives, for a body that cannot be a region.
Results repeat_in_place(const Call& call, Iteration now, const Body& step, const NeedsInlining& cause) {
  Graph& graph = call.graph();
  const int64_t trips = call.scope().settle(scalar_of(graph, now.invariant[0]->shape()[0]), cause);
  check_iterations_in_place(trips, cause);
  std::vector<Results> rows(call.node().outputs.size() - now.carried.size());
  for (int64_t number = 0; number < trips; ++number) {
    Scope scope = call.scope().iteration_in_place(trips);
    now.number = scalar_of(graph, number);
    const int64_t before = scope.nodes_lowered();
    const Outcome outcome = step(scope, now);
    check_node_count(scope.copies() * (scope.nodes_lowered() - before));
    now.carried = outcome.carried;
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(outcome.stacked[i]);
  }
  Results results = now.carried;
  for (const Results& stack : rows)
    results.push_back(stack_of(graph, stack, call.subgraph("body").outputs[results.size()]));
  return results;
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
  const Results carried(inputs.begin(), inputs.begin() + states);
  Results results;
  try {
    results = repeat(call.scope(), invariant[0]->shape()[0], carried, invariant, step);
  } catch (const NeedsInlining& cause) {
    results = repeat_in_place(call, {nullptr, carried, invariant}, step, cause);
  }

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

/// In opset 8 every tensor has a batch axis in front. Stacks are filled up with zeros where a sequence is short.
Results lower_batched_scan(const Call& call) {
  constexpr int64_t kMostBatches = 256;
  Graph& graph = call.graph();
  const Results inputs(call.inputs().begin() + 1, call.inputs().end());
  for (const Value* input : inputs) require(input->rank() > 0, "its inputs must have a batch axis");
  require(inputs.back()->rank() > 1, "what it scans must have an axis after the batch");
  const int64_t batches = call.scope().settle(inputs[0]->shape()[0], "the batch size");
  if (batches > kMostBatches)
    fail(ErrorKind::Unsupported, "its batch is larger than {}; export it with opset 9", kMostBatches);
  const Expr longest = inputs.back()->shape()[1];
  const Shape lengths = call.has("sequence_lens") ? call.sizes("sequence_lens") : Shape(batches, longest);
  require(std::ssize(lengths) == batches, "it has {} lengths for a batch of {}", lengths.size(), batches);

  const size_t states = inputs.size() - std::clamp<int64_t>(call.integer("num_scan_inputs"), 0, std::ssize(inputs));
  std::vector<Results> parts(call.node().outputs.size());
  for (int64_t batch = 0; batch < batches; ++batch) {
    Results one;
    for (Value* input : inputs) {
      Value* own = ops::gather(graph, input, scalar_of(graph, batch), 0);
      one.push_back(one.size() < states || own->rank() == 0 ? own : section(graph, own, 0, 0, lengths[batch]));
    }
    Results results = scan(call, one, "directions");
    for (size_t i = 0; i < parts.size(); ++i) {
      if (i >= states && lengths[batch] != longest) {
        Value* rest = zeros(graph, results[i]->dtype(), with_axis(results[i]->shape(), 0, longest - lengths[batch]));
        results[i] = ops::concat(graph, {results[i], rest}, 0);
      }
      parts[i].push_back(results[i]);
    }
  }
  Results results;
  for (const Results& batched : parts)
    results.push_back(stack_of(graph, batched, call.subgraph("body").outputs[results.size()]));
  return results;
}

}  // namespace

std::vector<Operator> scan_operators() {
  return {
      {"Scan", 8, "sequence_lens? inputs*", "body directions num_scan_inputs", lower_batched_scan},
      {"Scan", 9, "inputs*",
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
       lower_scan},
  };
}

}  // namespace eaves::onnx
