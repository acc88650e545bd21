// Sequences and optionals, which are resolved while lowering. A sequence whose items are alike can stay a stack of
// unknown height; any other needs its length and positions settled.
#include <algorithm>
#include <numeric>

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/subgraphs.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

constexpr int64_t kMostItems = 1 << 16;

const Collection& sequence_in(const Call& call) {
  const Collection* collection = call.scope().collection_of(call.inputs().front());
  require(collection != nullptr && !collection->is_absent, "its first input must be a sequence");
  return *collection;
}

Results items_of(const Call& call) { return call.scope().items_of(sequence_in(call)); }

Results sequence_of(const Call& call, Results items) {
  require_one_type(items);
  return {call.scope().collect({std::move(items)})};
}

/// "position", from 0 to `last`, which is also the default.
int64_t position_of(const Call& call, const Results& items, int64_t last) {
  const Dims given = call.has("position") ? call.integers("position") : Dims{last};
  require(given.size() == 1, "its 'position' must have one element, not {}", given.size());
  const int64_t position = given[0] < 0 ? given[0] + std::ssize(items) : given[0];
  require(position >= 0 && position <= last, "its position {} lies outside its sequence of {}", given[0], items.size());
  return position;
}

Results lower_construct(const Call& call) { return sequence_of(call, call.inputs()); }

Results lower_length(const Call& call) {
  const Collection& sequence = sequence_in(call);
  return {
      scalar_of(call.graph(), sequence.items.size() + (sequence.stack != nullptr ? sequence.stack->shape()[0] : 0))};
}

Results lower_insert(const Call& call) {
  Results items = items_of(call);
  items.insert(items.begin() + position_of(call, items, std::ssize(items)), call.input("tensor"));
  return sequence_of(call, std::move(items));
}

Results lower_erase(const Call& call) {
  Results items = items_of(call);
  items.erase(items.begin() + position_of(call, items, std::ssize(items) - 1));
  return sequence_of(call, std::move(items));
}

/// All items along a new axis.
Value* stacked(Graph& graph, const Collection& sequence, int64_t axis) {
  Results parts;
  for (Value* item : sequence.items)
    parts.push_back(reshaped(graph, item, joined({part(item->shape(), 0, axis), {1}, part(item->shape(), axis)})));
  if (sequence.stack != nullptr) parts.push_back(with_axis_moved(graph, sequence.stack, 0, axis));
  return ops::concat(graph, parts, axis);
}

std::vector<Shape> item_shapes(const Collection& sequence) {
  std::vector<Shape> shapes;
  for (const Value* item : sequence.items) shapes.push_back(item->shape());
  if (sequence.stack != nullptr) shapes.push_back(part(sequence.stack->shape(), 1));
  return shapes;
}

Results lower_at(const Call& call) {
  const Collection& sequence = sequence_in(call);
  const std::vector<Shape> shapes = item_shapes(sequence);
  Value* position = call.scalar("position");
  if (position != nullptr && !shapes.empty() && std::ranges::count(shapes, shapes[0]) == std::ssize(shapes) &&
      (sequence.stack != nullptr || !known_constant(*position)))
    return {ops::gather(call.graph(), stacked(call.graph(), sequence, 0), position, 0)};
  const Results items = items_of(call);
  return {items[position_of(call, items, std::ssize(items) - 1)]};
}

Results lower_concat(const Call& call) {
  Graph& graph = call.graph();
  const Collection& sequence = sequence_in(call);
  const std::vector<Shape> shapes = item_shapes(sequence);
  require(!shapes.empty(), "its sequence is empty");
  const int rank = static_cast<int>(shapes[0].size());
  for (const Shape& shape : shapes) require(std::ssize(shape) == rank, "its items must have equally many axes");
  if (call.flag("new_axis")) return {stacked(graph, sequence, call.axis("axis", rank + 1))};

  const int64_t axis = call.axis("axis", rank);
  Results parts = sequence.items;
  if (Value* stack = sequence.stack) {
    parts.push_back(reshaped(graph, with_axis_moved(graph, stack, 0, axis),
                             with_axis(shapes.back(), axis, stack->shape()[0] * shapes.back()[axis])));
  }
  return {ops::concat(graph, parts, axis)};
}

/// A list in "split" gives each part's size, and a scalar that of all but the last.
Shape part_sizes(const Call& call, const Expr& size) {
  if (call.has("split") && call.input("split")->rank() > 0) {
    Shape sizes = call.sizes("split");
    require(!differ(std::accumulate(sizes.begin(), sizes.end(), Expr(0)), size),
            "its parts {} do not add up to the axis's size, {}", to_string(sizes), to_string(size));
    return sizes;
  }
  const Expr each = call.has("split") ? call.size("split") : 1;
  require(!always(less_equal(each, 0)), "its 'split' must be positive");
  const int64_t count = call.scope().settle(ceil_div(size, each), "the length of a sequence");
  require(count > 0 || (count == 0 && call.scope().settle(size, "the length of a sequence") == 0),
          "its 'split' must be positive");
  if (count > kMostItems) fail(ErrorKind::Unsupported, "it gives {} items, and the most is {}", count, kMostItems);
  Shape sizes(count, each);
  if (count > 0) sizes.back() = size - each * (count - 1);
  return sizes;
}

Results lower_split(const Call& call) {
  Value* input = call.input("input");
  const int64_t axis = call.axis("axis", input->rank());
  const bool keeps_axis = call.has("split") || call.flag("keepdims");
  const bool splits_into_ones = !call.has("split") || (call.input("split")->rank() == 0 && call.size("split") == 1);
  if (splits_into_ones && !input->shape()[axis].is_constant()) {
    Value* stack = with_axis_moved(call.graph(), input, axis, 0);
    if (keeps_axis)
      stack = reshaped(call.graph(), stack, joined({{stack->shape()[0]}, with_axis(input->shape(), axis, 1)}));
    return {call.scope().collect({.stack = stack})};
  }
  Results items;
  Expr start = 0;
  for (const Expr& size : part_sizes(call, input->shape()[axis])) {
    Value* item = section(call.graph(), input, axis, start, size);
    items.push_back(keeps_axis ? item : without_axes(call.graph(), item, {axis}));
    start = start + size;
  }
  return sequence_of(call, std::move(items));
}

Results lower_map(const Call& call) {
  const model::Graph& body = call.subgraph("body");
  require(body.inputs.size() == call.inputs().size(), "it has {} inputs, but its body {}", call.inputs().size(),
          body.inputs.size());
  const size_t length = items_of(call).size();
  std::vector<Results> arguments;
  for (Value* input : call.inputs()) {
    const Collection* sequence = call.scope().collection_of(input);
    arguments.push_back(sequence != nullptr ? call.scope().items_of(*sequence) : Results(length, input));
    require(arguments.back().size() == length, "its sequences must be equally long");
  }
  std::vector<Collection> outputs(body.outputs.size());
  for (size_t item = 0; item < length; ++item) {
    Scope scope = call.scope().nested(call.graph());
    for (size_t i = 0; i < body.inputs.size(); ++i) scope.bind(body.inputs[i].name, arguments[i][item]);
    const Results results = scope.lower(body);
    for (size_t i = 0; i < results.size(); ++i) {
      require(scope.collection_of(results[i]) == nullptr, "its body must give tensors");
      outputs[i].items.push_back(results[i]);
    }
  }
  Results sequences;
  for (Collection& output : outputs) sequences.push_back(call.scope().collect(std::move(output)));
  return sequences;
}

bool has_element(const Call& call) {
  const Collection* collection = call.scope().collection_of(call.input("input"));
  return call.has("input") && (collection == nullptr || !collection->is_absent);
}

Results lower_optional(const Call& call) {
  return {call.has("input") ? call.input("input") : call.scope().collect({.is_absent = true})};
}

Results lower_has_element(const Call& call) { return {scalar_of(call.graph(), Expr::boolean(has_element(call)))}; }

Results lower_get_element(const Call& call) {
  require(has_element(call), "its optional holds nothing");
  return call.inputs();
}

}  // namespace

std::vector<Operator> sequence_operators() {
  return {
      {"ConcatFromSequence", 11, "input_sequence[]", "axis new_axis", lower_concat},
      {"Optional", 15, "input?[]", "type", lower_optional},
      {"OptionalGetElement", 15, "input[]", "", lower_get_element},
      {"OptionalHasElement", 15, "input?[]", "", lower_has_element},
      {"SequenceAt", 11, "input_sequence[] position", "", lower_at},
      {"SequenceConstruct", 11, "inputs*", "", lower_construct},
      {"SequenceEmpty", 11, "", "dtype", lower_construct},
      {"SequenceErase", 11, "input_sequence[] position?", "", lower_erase},
      {"SequenceInsert", 11, "input_sequence[] tensor position?", "", lower_insert},
      {"SequenceLength", 11, "input_sequence[]", "", lower_length},
      {"SequenceMap", 17, "inputs*[]", "body", lower_map},
      {"SplitToSequence", 11, "input split?", "axis=0 keepdims=1", lower_split},
  };
}

}  // namespace eaves::onnx
