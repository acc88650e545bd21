#include "base/elements.h"
#include "ops/control/signature.h"
#include "ops/control_flow.h"
#include "ops/evaluator.h"

namespace eaves::ops {
namespace {

Types infer(const Node& node) {
  require(node.regions.size() == 1, "a Loop needs one body, but has {}", node.regions.size());
  const Graph& body = node.regions[0];
  require(!body.outputs().empty(), "the body of a Loop must give a condition");
  expect_operands(node, body.outputs().size() + 1, SIZE_MAX);

  const Types operands = types_of(node.inputs);
  expect_types("the trip count and condition of a Loop", {operands[0], operands[1]},
               {{DType::Int64, {}}, {DType::Bool, {}}});
  Types body_inputs = operands;
  body_inputs.erase(body_inputs.begin() + 1);
  expect_types("the inputs of a Loop's body", types_of(body.inputs()), body_inputs);
  const auto carried_end = operands.begin() + 1 + std::ssize(body.outputs());
  expect_types("the outputs of a Loop's body", output_types(body), Types(operands.begin() + 1, carried_end));
  return {operands.begin() + 2, carried_end};
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  const int64_t trips = integers_of(inputs[0])[0];
  // The first entry is the condition between iterations, and the iteration's number within them.
  std::vector<Tensor> state(inputs.begin() + 1, inputs.end());
  for (int64_t iteration = 0; iteration < trips && integers_of(state[0])[0] != 0; ++iteration) {
    state[0] = tensor_of_integers(DType::Int64, {}, std::array{iteration});
    std::ranges::copy(evaluate(node.regions[0], state, sizes), state.begin());
  }
  return {state.begin() + 1, state.begin() + 1 + std::ssize(node.outputs)};
}

}  // namespace

const Primitive kLoop{.name = "loop", .traits = Trait::ControlFlow, .infer = infer, .evaluate = run};

Node* loop(Graph& graph, Value* trips, Value* condition, std::vector<Value*> carried, std::vector<Value*> invariant,
           Graph body) {
  require(body.outputs().size() == carried.size() + 1,
          "the body of a Loop must give a condition and {} carried values, but has {} outputs", carried.size(),
          body.outputs().size());
  carried.insert(carried.begin(), {trips, condition});
  carried.insert(carried.end(), invariant.begin(), invariant.end());
  std::vector<Graph> regions;
  regions.push_back(std::move(body));
  return graph.add_node(kLoop, std::move(carried), {}, std::move(regions));
}

}  // namespace eaves::ops
