#include "base/elements.h"
#include "eaves/cancel.h"
#include "ops/control/signature.h"
#include "ops/control_flow.h"
#include "ops/evaluator.h"

namespace eaves::ops {
namespace {

Types infer(const Node& node) {
  require(node.regions.size() == 1, "a Loop needs one body, but has {}", node.regions.size());
  const Graph& body = node.regions[0];
  const size_t stacks = stack_count(node.attributes);
  require(body.outputs().size() > stacks, "the body of a Loop must give a condition");
  const Types outputs = output_types(body);
  const Types state(outputs.begin(), outputs.end() - static_cast<ptrdiff_t>(stacks));
  expect_operands(node, state.size() + 1, SIZE_MAX);

  const Types operands = types_of(node.inputs);
  expect_types("the trip count and condition of a Loop", {operands[0], operands[1]},
               {{DType::Int64, {}}, {DType::Bool, {}}});
  Types body_inputs = operands;
  body_inputs.erase(body_inputs.begin() + 1);
  expect_types("the inputs of a Loop's body", types_of(body.inputs()), body_inputs);
  expect_types("the outputs of a Loop's body", state,
               Types(operands.begin() + 1, operands.begin() + 1 + std::ssize(state)));

  Types results(outputs.begin() + 1, outputs.end());
  for (TensorType& stack : std::span(results).last(stacks))
    stack.shape.insert(stack.shape.begin(), node.attributes.get<Expr>("height"));
  return results;
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  std::vector<Tensor> stacks;
  for (const Value* stack : std::span(node.outputs).last(stack_count(node.attributes)))
    stacks.emplace_back(stack->dtype(), evaluate(stack->shape(), sizes));
  const size_t carried = node.outputs.size() - stacks.size();

  const int64_t trips = integers_of(inputs[0])[0];
  // The first entry is the condition between iterations, and the iteration's number within them.
  std::vector<Tensor> state(inputs.begin() + 1, inputs.end());
  int64_t trip = 0;
  for (; trip < trips && integers_of(state[0])[0] != 0; ++trip) {
    CancelWhen::check();
    state[0] = tensor_of_integers(DType::Int64, {}, std::array{trip});
    const std::vector<Tensor> results = evaluate(node.regions[0], state, sizes);
    std::copy_n(results.begin(), 1 + carried, state.begin());
    for (size_t i = 0; i < stacks.size() && trip < stacks[i].shape()[0]; ++i) {
      const Tensor& row = results[1 + carried + i];
      std::copy_n(row.data(), row.byte_size(), stacks[i].mutable_data() + trip * row.byte_size());
    }
  }
  if (!stacks.empty()) check_stack_height(trip, stacks[0].shape()[0]);
  stacks.insert(stacks.begin(), state.begin() + 1, state.begin() + 1 + static_cast<ptrdiff_t>(carried));
  return stacks;
}

}  // namespace

const Primitive kLoop{.name = "loop", .traits = Trait::ControlFlow, .infer = infer, .evaluate = run};

Node* loop(Graph& graph, Value* trips, Value* condition, std::vector<Value*> carried, std::vector<Value*> invariant,
           Graph body, const Expr& stack_height) {
  const int64_t stacks = std::ssize(body.outputs()) - std::ssize(carried) - 1;
  require(stacks >= 0, "the body of a Loop must give a condition and {} carried values, but has {} outputs",
          carried.size(), body.outputs().size());
  Attributes attributes = stacks > 0 ? Attributes{{"stacks", stacks}, {"height", stack_height}} : Attributes();
  carried.insert(carried.begin(), {trips, condition});
  carried.insert(carried.end(), invariant.begin(), invariant.end());
  std::vector<Graph> regions;
  regions.push_back(std::move(body));
  return graph.add_node(kLoop, std::move(carried), std::move(attributes), std::move(regions));
}

size_t stack_count(const Attributes& loop) { return loop.find("stacks") != nullptr ? loop.get<int64_t>("stacks") : 0; }

void check_stack_height(int64_t trips, int64_t height) {
  require(trips == height, "a loop was counted to run {} times, but ran {} times", height, trips);
}

}  // namespace eaves::ops
