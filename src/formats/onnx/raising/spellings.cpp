// Arithmetic, movement and control flow.
#include "formats/onnx/raising/spellings.h"

#include "formats/onnx/element_types.h"
#include "formats/onnx/raising/formula.h"
#include "ops/bit_cast.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/recurrence.h"
#include "ops/selection.h"

namespace eaves::onnx {
namespace {

using Results = std::optional<Names>;
using Types = std::vector<TensorType>;

const TensorType kCounter{DType::Int64, {}};
const TensorType kCondition{DType::Bool, {}};

Results spell_elementwise(const Request& request) {
  const Expr& function = ops::function_of(request.node);
  Shape shape;
  visit(function, [&](const Expr& part) {
    if (part.op() == Op::Argument) shape = ops::broadcast_shapes(shape, request.input_shape(part->slot));
  });
  const Name result = write_formula(request.scribe, function, request.inputs);
  return Names{shape == request.shape() ? result : request.scribe.expanded(result, request.shape())};
}

/// Unlike the primitive's expression, its function has no checks of bounds to write.
Results spell_function_of_index(const Request& request) {
  const Index index = index_variables("%i", request.shape());
  return Names{write_elements(request.scribe, request.node, index, ops::call(ops::function_of(request.node), index))};
}

Results spell_sizes(const Request& request) {
  const auto& elements = request.node.attributes.get<Shape>("elements");
  if (request.shape().empty()) return Names{request.scribe.scalar(cast(request.dtype(), elements.front()))};
  const Name vector = request.scribe.vector(elements, request.dtype());
  return Names{request.shape().size() == 1 ? vector : request.scribe.reshaped(vector, request.shape())};
}

Results spell_bit_cast(const Request& request) {
  const DType from = request.node.inputs[0]->dtype();
  if (!is_float(from) && !is_float(request.dtype()))
    return Names{request.scribe.converted(request.inputs[0], from, request.dtype())};
  request.scribe.needs_opset(26);
  return Names{request.scribe.add("BitCast", request.inputs, {{"to", element_type_code(request.dtype())}})};
}

Results spell_reshape(const Request& request) {
  return Names{request.scribe.reshaped(request.inputs[0], request.shape())};
}

Results spell_transpose(const Request& request) {
  if (request.shape().empty()) return request.inputs;
  return Names{request.scribe.add("Transpose", request.inputs, {{"perm", ops::permutation_of(request.node)}})};
}

Results spell_broadcast(const Request& request) {
  return Names{request.scribe.expanded(request.inputs[0], request.shape())};
}

Results spell_concat(const Request& request) {
  return Names{request.scribe.add("Concat", request.inputs, {{"axis", ops::axis_of(request.node)}})};
}

Results spell_gather(const Request& request) {
  const DType given = request.node.inputs[1]->dtype();
  const Name indices = request.scribe.converted(request.inputs[1], given, given == DType::Int32 ? given : DType::Int64);
  return Names{request.scribe.add("Gather", {request.inputs[0], indices}, {{"axis", ops::axis_of(request.node)}})};
}

Results spell_slice(const Request& request) {
  Scribe& scribe = request.scribe;
  const ops::Slicing slicing = ops::Slicing::of(request.node);
  // Positions are padded only to be cut to their count again.
  if (const Node* found = request.node.inputs[0]->producer;
      found != nullptr && found->is(ops::kTruePositions) && slicing.starts == Shape{0} && slicing.steps == Dims{1} &&
      scribe.scalar(slicing.sizes[0]) == scribe.name_of(*found->outputs[1]))
    return Names{nonzero(scribe, scribe.name_of(*found->inputs[0]))};

  Shape starts;
  Shape ends;
  Dims axes;
  Dims steps;
  for (int64_t axis = 0; axis < std::ssize(slicing.steps); ++axis) {
    const Expr& size = slicing.sizes[axis];
    const int64_t step = slicing.steps[axis];
    Expr start = slicing.starts[axis];
    Expr end = start + size * step;
    if (start == 0 && step == 1 && size == request.input_shape()[axis]) continue;
    if (step < 0) {
      // Negative positions would count from the end.
      start = max(start, 0);
      end = select(equal(size, 0), start, select(less(end, 0), -2 * kMaxSize, end));
    }
    starts.push_back(start);
    ends.push_back(end);
    axes.push_back(axis);
    steps.push_back(step);
  }
  if (axes.empty()) return request.inputs;
  return Names{scribe.add("Slice", {request.inputs[0], scribe.vector(starts), scribe.vector(ends),
                                    scribe.integers(axes), scribe.integers(steps)})};
}

Results spell_pad(const Request& request) {
  constexpr const char* kModes[] = {"constant", "reflect", "edge", "wrap"};
  auto [amounts, after, mode] = ops::Padding::of(request.node);
  if (amounts.empty()) return Names{request.inputs[0]};
  if (mode == ops::PadMode::Wrap) request.scribe.needs_opset(19);
  amounts.insert(amounts.end(), after.begin(), after.end());
  Names inputs{request.wide(0), request.scribe.vector(amounts)};
  if (mode == ops::PadMode::Constant) inputs.push_back(request.wide(1));
  return request.narrowed(request.scribe.add("Pad", inputs, {{"mode", kModes[static_cast<int>(mode)]}}));
}

Results spell_read_size(const Request& request) {
  request.scribe.bind(ops::DataSize::of(request.node).symbol->name, request.inputs[0]);
  return Names();
}

Types result_types(const Node& node) {
  Types types;
  for (const Value* output : node.outputs) types.push_back(output->type);
  return types;
}

Results spell_if(const Request& request) {
  const Types results = result_types(request.node);
  const auto branch = [&](const Graph& region) {
    return request.scribe.subgraph({}, results, [&](Scribe& inside, const Names& /*none*/) {
      return inside.write(region, {request.inputs.begin() + 1, request.inputs.end()});
    });
  };
  return request.scribe.add_with_outputs(
      results.size(), "If", {request.inputs[0]},
      {{"then_branch", branch(request.node.regions[0])}, {"else_branch", branch(request.node.regions[1])}});
}

Results spell_loop(const Request& request) {
  const Graph& region = request.node.regions[0];
  const size_t stacks = ops::stack_count(request.node.attributes);
  Types outputs;
  for (const Graph::Output& output : region.outputs()) outputs.push_back(output.value->type);
  Types state{kCounter};
  state.insert(state.end(), outputs.begin(), outputs.end() - static_cast<ptrdiff_t>(stacks));
  const auto invariant = request.inputs.begin() + std::ssize(state);
  const auto body = request.scribe.subgraph(state, outputs, [&](Scribe& inside, Names inputs) {
    inputs.erase(inputs.begin() + 1);
    inputs.insert(inputs.end(), invariant, request.inputs.end());
    return inside.write(region, inputs);
  });
  Names results = request.scribe.add_with_outputs(request.node.outputs.size(), "Loop",
                                                  {request.inputs.begin(), invariant}, {{"body", body}});
  // Without a single trip, a runtime cannot know the shape of a row.
  for (size_t i = results.size() - stacks; i < results.size(); ++i)
    results[i] = request.scribe.reshaped(results[i], request.node.outputs[i]->shape());
  return results;
}

/// One step of a recurrence, from the states [states, batch, units] to the next.
Name next_states(const Request& request, Scribe& scribe, const Name& step, const Name& states) {
  const auto layer = [&](const Name& all, int64_t i) { return scribe.add("Gather", {all, scribe.scalar(i)}); };
  Names arguments;
  const auto argument = [&](Name name, size_t operand) {
    arguments.push_back(std::move(name));
    return Expr::argument(static_cast<int>(arguments.size() - 1), request.node.inputs[operand]->dtype());
  };
  ops::Unit unit;
  for (int64_t i = 0; i < request.input_shape(0)[0].value(); ++i) unit.states.push_back(argument(layer(states, i), 0));
  const Name weights = request.scribe.add("Transpose", {request.inputs[1]}, {{"perm", Dims{0, 2, 1}}});
  const Name sums = scribe.add("MatMul", {arguments.front(), weights});
  for (int64_t i = 0; i < request.input_shape(1)[0].value(); ++i) unit.sums.push_back(argument(layer(sums, i), 0));
  for (size_t i = 2; i < request.inputs.size(); ++i) {
    const Name position = request.input_shape(i)[0] == 1 ? scribe.scalar(0) : step;
    unit.inputs.push_back(argument(scribe.add("Gather", {request.inputs[i], position}), i));
  }
  const Shape one_state = ops::with_axis(request.input_shape(), 0, 1);
  Names next;
  for (const Expr& state : ops::next_states(request.node, unit))
    next.push_back(scribe.expanded(write_formula(scribe, state, arguments), one_state));
  return scribe.add("Concat", next, {{"axis", 0}});
}

Results spell_recurrence(const Request& request) {
  Scribe& scribe = request.scribe;
  const TensorType& states = request.node.inputs[0]->type;
  const auto body = scribe.subgraph(Types{kCounter, kCondition, states}, Types{kCondition, states, states},
                                    [&](Scribe& inside, const Names& inputs) {
                                      const Name next = next_states(request, inside, inputs[0], inputs[2]);
                                      return Names{inputs[1], next, next};
                                    });
  const Expr steps = request.shape()[0] - 1;
  const Name later = scribe.add_with_outputs(
      2, "Loop", {scribe.scalar(steps), scribe.scalar(Expr::boolean(true)), request.inputs[0]}, {{"body", body}})[1];
  const auto rows = [&](const Name& tensor, const Expr& count) {
    return scribe.reshaped(tensor, ops::with_axis(request.shape(), 0, count));
  };
  return Names{scribe.add("Concat", {rows(request.inputs[0], 1), rows(later, steps)}, {{"axis", 0}})};
}

}  // namespace

Name Request::wide(size_t operand) const {
  const DType own = node.inputs[operand]->dtype();
  return scribe.converted(inputs[operand], own, computing_type(own));
}

Names Request::narrowed(const Name& result) const {
  return {scribe.converted(result, computing_type(dtype()), dtype())};
}

Results spell(Scribe& scribe, const Node& node, const Names& inputs) {
  static const auto kSpellings = [] {
    std::unordered_map<const Primitive*, Spelling> all{
        {&ops::kBitCast, spell_bit_cast},
        {&ops::kBroadcast, spell_broadcast},
        {&ops::kConcat, spell_concat},
        {&ops::kElementwise, spell_elementwise},
        {&ops::kGather, spell_gather},
        {&ops::kGenerate, spell_function_of_index},
        {&ops::kIf, spell_if},
        {&ops::kIndexed, spell_function_of_index},
        {&ops::kLoop, spell_loop},
        {&ops::kPad, spell_pad},
        {&ops::kReadSize, spell_read_size},
        {&ops::kRecurrence, spell_recurrence},
        {&ops::kReshape, spell_reshape},
        {&ops::kSizes, spell_sizes},
        {&ops::kSlice, spell_slice},
        {&ops::kTranspose, spell_transpose},
    };
    for (const Spellings& family : {layer_spellings(), selection_spellings()}) all.insert(family.begin(), family.end());
    return all;
  }();
  const auto found = kSpellings.find(node.primitive);
  return found != kSpellings.end() ? found->second({scribe, node, inputs}) : std::nullopt;
}

}  // namespace eaves::onnx
