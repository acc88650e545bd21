// Sequences and optionals, which are resolved while lowering: lengths and positions must be known by then.
#include <numeric>

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/scope.h"
#include "ops/compose.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

constexpr int64_t kMostItems = 1 << 16;

Results items_of(const Call& call, const Value* sequence) {
  const Collection* collection = call.scope().collection_of(sequence);
  require(collection != nullptr && !collection->is_absent, "its first input must be a sequence");
  return collection->items;
}

Results items_of(const Call& call) { return items_of(call, call.inputs().front()); }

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
Results lower_length(const Call& call) { return {scalar_of(call.graph(), items_of(call).size())}; }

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

Value* stacked(Graph& graph, Results items, int64_t axis) {
  for (Value*& item : items)
    item = reshaped(graph, item, joined({part(item->shape(), 0, axis), {1}, part(item->shape(), axis)}));
  return ops::concat(graph, items, axis);
}

Results lower_at(const Call& call) {
  const Results items = items_of(call);
  Value* position = call.scalar("position");
  if (position == nullptr || items.empty() || ops::known_elements(*position))
    return {items[position_of(call, items, std::ssize(items) - 1)]};
  for (const Value* item : items)
    if (item->type != items[0]->type)
      fail(ErrorKind::Unsupported, "its position depends on data, and its items differ in shape");
  return {ops::gather(call.graph(), stacked(call.graph(), items, 0), position, 0)};
}

Results lower_concat(const Call& call) {
  const Results items = items_of(call);
  require(!items.empty(), "its sequence is empty");
  const int rank = items[0]->rank();
  for (const Value* item : items) require(item->rank() == rank, "its items must have equally many axes");
  if (call.flag("new_axis")) return {stacked(call.graph(), items, call.axis("axis", rank + 1))};
  return {ops::concat(call.graph(), items, call.axis("axis", rank))};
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
  const int64_t count = ceil_div(size, each).constant().value_or(INT64_MAX);
  if (count > kMostItems)
    fail(ErrorKind::Unsupported, "it gives {} items, and not a fixed number of at most {}",
         to_string(ceil_div(size, each)), kMostItems);
  Shape sizes(count, each);
  if (count > 0) sizes.back() = size - each * (count - 1);
  return sizes;
}

Results lower_split(const Call& call) {
  Value* input = call.input("input");
  const int64_t axis = call.axis("axis", input->rank());
  Results items;
  Expr start = 0;
  for (const Expr& size : part_sizes(call, input->shape()[axis])) {
    Value* item = section(call.graph(), input, axis, start, size);
    items.push_back(call.has("split") || call.flag("keepdims") ? item : without_axes(call.graph(), item, {axis}));
    start = start + size;
  }
  return sequence_of(call, std::move(items));
}

Results lower_map(const Call& call) {
  const model::Graph& body = call.subgraph("body");
  require(body.inputs.size() == call.inputs().size(), "it has {} inputs, but its body {}", call.inputs().size(),
          body.inputs.size());
  const size_t length = items_of(call).size();
  std::vector<Collection> outputs(body.outputs.size());
  for (size_t item = 0; item < length; ++item) {
    Scope scope = call.scope().nested(call.graph());
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      const Collection* sequence = scope.collection_of(call.inputs()[i]);
      require(sequence == nullptr || sequence->items.size() == length, "its sequences must be equally long");
      scope.bind(body.inputs[i].name, sequence != nullptr ? sequence->items[item] : call.inputs()[i]);
    }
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
  constexpr std::string_view kKnownPosition = "The position must be known when building.";
  return {
      {"ConcatFromSequence", 11, "input_sequence[]", "axis new_axis", lower_concat},
      {"Optional", 15, "input?[]", "type", lower_optional},
      {"OptionalGetElement", 15, "input[]", "", lower_get_element},
      {"OptionalHasElement", 15, "input?[]", "", lower_has_element},
      {"SequenceAt", 11, "input_sequence[] position", "", lower_at,
       "A position that depends on data needs items of one shape."},
      {"SequenceConstruct", 11, "inputs*", "", lower_construct},
      {"SequenceEmpty", 11, "", "dtype", lower_construct},
      {"SequenceErase", 11, "input_sequence[] position?", "", lower_erase, kKnownPosition},
      {"SequenceInsert", 11, "input_sequence[] tensor position?", "", lower_insert, kKnownPosition},
      {"SequenceLength", 11, "input_sequence[]", "", lower_length},
      {"SequenceMap", 17, "inputs*[]", "body", lower_map},
      {"SplitToSequence", 11, "input split?", "axis=0 keepdims=1", lower_split,
       "The number of items must be known when building."},
  };
}

}  // namespace eaves::onnx
