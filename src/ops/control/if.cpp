#include "base/elements.h"
#include "ops/control/signature.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"
#include "ops/evaluator.h"

namespace eaves::ops {
namespace {

void expect_sizes_stay_inside(const Graph& branch) {
  for (const auto& [name, value] : branch.outputs())
    if (is_sized_within(branch, value->shape()))
      fail(ErrorKind::Unsupported, "a branch gives '{}', whose size is found within it", name);
}

Types infer(const Node& node) {
  expect_operands(node, 1, SIZE_MAX);
  require(node.regions.size() == 2, "an If needs two branches, but has {}", node.regions.size());
  expect_types("the condition of an If", {node.inputs[0]->type}, {{DType::Bool, {}}});
  for (const Graph& branch : node.regions)
    expect_types("the inputs of a branch", types_of(branch.inputs()), types_of(std::span(node.inputs).subspan(1)));
  Types results = output_types(node.regions[0]);
  for (const Graph& branch : node.regions) expect_sizes_stay_inside(branch);
  expect_types("the outputs of the else branch", output_types(node.regions[1]), results);
  return results;
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  return evaluate(node.regions[integers_of(inputs[0])[0] != 0 ? 0 : 1], inputs.subspan(1), sizes);
}

}  // namespace

const Primitive kIf{.name = "if", .traits = Trait::ControlFlow, .infer = infer, .evaluate = run};

Node* if_else(Graph& graph, Value* condition, std::vector<Value*> arguments, Graph then_branch, Graph else_branch) {
  arguments.insert(arguments.begin(), condition);
  std::vector<Graph> branches;
  branches.push_back(std::move(then_branch));
  branches.push_back(std::move(else_branch));
  return graph.add_node(kIf, std::move(arguments), {}, std::move(branches));
}

}  // namespace eaves::ops
