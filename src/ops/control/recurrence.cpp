#include "ops/recurrence.h"

#include <cstring>

#include "base/elements.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/evaluator.h"
#include "ops/indexed.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace eaves::ops {
namespace {

enum Operand : uint8_t { kStates, kWeights, kFirstInput };

const Expr& steps_of(const Node& node) { return sizes_attribute(node, "steps").at(0); }
const Shape& cell_of(const Node& node) { return node.attributes.get<Shape>("cell"); }

/// The cell's Arguments are the states, the sums and the inputs, in that order.
std::vector<DType> argument_types(std::span<Value* const> operands) {
  const Value& states = *operands[kStates];
  const Value& weights = *operands[kWeights];
  require(states.rank() == 3 && weights.rank() == 3 && states.shape()[0].constant() > 0 &&
              weights.shape()[0].constant() > 0 && is_float(states.dtype()) && weights.dtype() == states.dtype(),
          "a recurrence cannot have states {} and weights {}", to_string(states.type), to_string(weights.type));
  std::vector<DType> types(states.shape()[0].value() + weights.shape()[0].value(), states.dtype());
  for (const Value* input : operands.subspan(kFirstInput)) types.push_back(input->dtype());
  return types;
}

Expr assumption(const Node& node) {
  const Shape& states = node.inputs[kStates]->shape();
  const Shape& weights = node.inputs[kWeights]->shape();
  const Shape whole = with_axis(states, 0, steps_of(node));
  Expr fits = agree(weights[1], states[2]) & agree(weights[2], states[2]);
  for (const Value* input : std::span(node.inputs).subspan(kFirstInput))
    for (size_t axis = 0; axis < whole.size(); ++axis)
      if (input->shape()[axis] != 1) fits = fits & agree(input->shape()[axis], whole[axis]);
  return fits;
}

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, kFirstInput, SIZE_MAX);
  const std::vector<DType> arguments = argument_types(node.inputs);
  TensorType type = node.inputs[kStates]->type;
  expect_entries(node, "steps", sizes_attribute(node, "steps").size(), 1);
  expect_entries(node, "cell", cell_of(node).size(), type.shape[0].value());
  for (const Expr& state : cell_of(node)) {
    expect_function(node, state, arguments);
    require(state.dtype() == type.dtype, "the cell of a recurrence changes the type of a state");
  }
  require(std::ranges::all_of(node.inputs, [](const Value* operand) { return operand->rank() == 3; }) &&
              possibly(assumption(node)),
          "the weights or inputs of a recurrence do not fit its states {}", to_string(type));
  type.shape.insert(type.shape.begin(), steps_of(node) + 1);
  return {type};
}

/// One step, as a graph of the node's operands and the step's number.
Graph step_of(const Node& node) {
  Graph graph;
  std::vector<Value*> operands;
  for (const Value* operand : node.inputs) operands.push_back(graph.add_input({}, operand->type));
  Value* number = graph.add_input({}, {DType::Int64, {}});

  std::vector<Value*> arguments;
  const auto add_layers = [&](Value* all) {
    for (int64_t i = 0; i < all->shape()[0].value(); ++i)
      arguments.push_back(slice(graph, all, {i, 0, 0}, {1, 1, 1}, with_axis(all->shape(), 0, 1)));
  };
  add_layers(operands[kStates]);
  add_layers(matmul(graph, arguments[0], operands[kWeights], nullptr, /*transpose_b=*/true));
  for (Value* input : std::span(operands).subspan(kFirstInput))
    arguments.push_back(input->shape()[0] == 1 ? input : gather(graph, input, number, 0));

  std::vector<Value*> next;
  for (const Expr& state : cell_of(node)) next.push_back(elementwise(graph, arguments, state));
  graph.add_output({}, concat(graph, next, 0));
  return graph;
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  const Graph step = step_of(node);
  Tensor result(node.output()->dtype(), evaluate(node.output()->shape(), sizes));
  std::vector<Tensor> operands(inputs.begin(), inputs.end());
  operands.emplace_back();
  const size_t bytes = inputs[kStates].byte_size();
  for (int64_t done = 0; done < result.shape()[0] && bytes > 0; ++done) {
    if (done > 0) operands[kStates] = evaluate(step, operands, sizes)[0];
    std::memcpy(result.mutable_data() + done * bytes, operands[kStates].data(), bytes);
    operands.back() = tensor_of_integers(DType::Int64, {}, Dims{done});
  }
  return {result};
}

Expr flops(const Node& node) {
  return steps_of(node) * node.inputs[kStates]->shape()[1] * product(node.inputs[kWeights]->shape()) * 2;
}

}  // namespace

const Primitive kRecurrence{
    .name = "recurrence", .infer = infer, .assumption = assumption, .evaluate = run, .flops = flops};

Value* recurrence(Graph& graph, const Expr& steps, Value* states, Value* weights, const std::vector<Value*>& inputs,
                  const std::function<std::vector<Expr>(const Unit&)>& cell) {
  std::vector<Value*> operands{states, weights};
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  std::vector<Expr> arguments;
  for (const DType dtype : argument_types(operands))
    arguments.push_back(Expr::argument(static_cast<int>(arguments.size()), dtype));
  const auto first_sum = arguments.begin() + states->shape()[0].value();
  const auto first_input = arguments.end() - std::ssize(inputs);
  const Unit unit{{arguments.begin(), first_sum}, {first_sum, first_input}, {first_input, arguments.end()}};
  return graph.add_node(kRecurrence, std::move(operands), {{"steps", Shape{steps}}, {"cell", cell(unit)}})->output();
}

std::vector<Expr> next_states(const Node& recurrence, const Unit& unit) {
  std::vector<Expr> arguments = unit.states;
  arguments.insert(arguments.end(), unit.sums.begin(), unit.sums.end());
  arguments.insert(arguments.end(), unit.inputs.begin(), unit.inputs.end());
  std::vector<Expr> next;
  for (const Expr& state : cell_of(recurrence)) next.push_back(call(state, arguments));
  return next;
}

}  // namespace eaves::ops
