#include "ops/evaluator.h"

#include <unordered_map>

#include "base/elements.h"
#include "base/fail.h"
#include "ops/data_sizes.h"
#include "ops/host/interpreter.h"

namespace eaves::ops {
namespace {

void expect_tensors(std::span<Value* const> values, std::span<const Tensor> tensors, const Bindings& sizes) {
  require(values.size() == tensors.size(), "{} tensors were given for {} inputs", tensors.size(), values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Dims shape = evaluate(values[i]->shape(), sizes);
    if (tensors[i].dtype() != values[i]->dtype() || tensors[i].shape() != shape)
      fail(ErrorKind::BadInput, "input {} must be {}{}, not {}{}", i, to_string(values[i]->dtype()), to_string(shape),
           to_string(tensors[i].dtype()), to_string(tensors[i].shape()));
  }
}

void expect_assumption(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  if (node.primitive->assumption == nullptr) return;
  const Expr assumption = node.primitive->assumption(node);
  if (evaluate(assumption, sizes) != 0) return;
  fail(ErrorKind::BadInput, "{} cannot take operands of shapes {}: it needs {}", node.primitive->name,
       join(inputs, " and ", [](const Tensor& input) { return to_string(input.shape()); }), to_string(assumption));
}

Graph decomposition_of(const Node& node) {
  Graph graph;
  std::vector<Value*> inputs;
  for (const Value* input : node.inputs) inputs.push_back(graph.add_input(input->name, input->type));
  const Node* whole = graph.add_node(*node.primitive, inputs, node.attributes);
  for (Value* result : node.primitive->decompose(graph, *whole)) graph.add_output({}, result);
  graph.tidy();
  return graph;
}

std::vector<Tensor> evaluate_naming_faults(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  try {
    return evaluate(node, inputs, sizes);
  } catch (const Error& error) {
    if (node.sources.empty()) throw;
    fail(error.kind(), "{}: {}", describe(node), error.what());
  }
}

void bind_size(const DataSize& size, const Tensor& scalar, Bindings& sizes) {
  if (sizes.contains(size.symbol->name))
    fail(ErrorKind::Unsupported, "{} finds sizes both inside and outside of a subgraph", size.origin);
  size.bind(integers_of(scalar)[0], sizes);
}

}  // namespace

std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  expect_tensors(node.inputs, inputs, sizes);
  expect_assumption(node, inputs, sizes);
  const Primitive& primitive = *node.primitive;
  if (primitive.evaluate != nullptr) return primitive.evaluate(node, inputs, sizes);
  if (primitive.element != nullptr) return {interpret(node, inputs, sizes)};
  return evaluate(decomposition_of(node), inputs, sizes);
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, const Bindings& sizes) {
  expect_tensors(graph.inputs(), inputs, sizes);
  struct Live {
    Tensor tensor;
    size_t uses_left;
  };
  std::unordered_map<const Value*, Live> live;
  const auto define = [&](const Value* value, Tensor tensor) {
    const size_t uses = value->users.size() + (graph.is_output(value) ? graph.outputs().size() : 0);
    if (uses != 0) live.emplace(value, Live{std::move(tensor), uses});
  };
  const auto use = [&](const Value* value) {
    if (value->constant) return *value->constant;
    const auto entry = live.find(value);
    ensure(entry != live.end(), "producers come before their users");
    Tensor tensor = entry->second.tensor;
    if (--entry->second.uses_left == 0) live.erase(entry);
    return tensor;
  };

  Bindings known = sizes;
  for (size_t i = 0; i < inputs.size(); ++i) define(graph.inputs()[i], inputs[i]);
  for (const Node* node : graph.nodes()) {
    std::vector<Tensor> operands;
    for (const Value* input : node->inputs) operands.push_back(use(input));
    std::vector<Tensor> results = evaluate_naming_faults(*node, operands, known);
    if (node->is(kReadSize)) bind_size(DataSize::of(*node), operands[0], known);
    for (size_t i = 0; i < results.size(); ++i) define(node->outputs[i], std::move(results[i]));
  }
  std::vector<Tensor> outputs;
  for (const Graph::Output& output : graph.outputs()) outputs.push_back(use(output.value));
  return outputs;
}

}  // namespace eaves::ops
