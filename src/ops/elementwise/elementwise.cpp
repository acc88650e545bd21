#include "ops/elementwise.h"

#include <unordered_map>

#include "ir/scalar.h"
#include "ops/checks.h"
#include "ops/host/float_map.h"
#include "ops/host/interpreter.h"

namespace eaves::ops {
namespace {

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1, SIZE_MAX);
  Shape shape;
  std::vector<DType> dtypes;
  for (const Value* input : node.inputs) {
    shape = broadcast_shapes(shape, input->shape());
    dtypes.push_back(input->dtype());
  }
  expect_function(node, function_of(node), dtypes);
  return {{function_of(node).dtype(), shape}};
}

Expr assumption(const Node& node) {
  Expr fits = Expr::boolean(true);
  for (const Value* input : node.inputs) fits = fits & broadcasts_to(input->shape(), node.output()->shape());
  return fits;
}

/// Unlike transform(), this never looks at what it has built, so `arguments` may hold Arguments themselves.
/// A `reader` takes the function's checks, which must pass for an element that it does not want.
Expr call(const Expr& function, std::span<const Expr> arguments, Operands* reader,
          std::unordered_map<Expr, Expr, ExprHash>& done) {
  if (!function->reads_data) return function;
  if (function.op() == Op::Argument) return arguments[function->slot];
  if (const auto known = done.find(function); known != done.end()) return known->second;
  std::vector<Expr> operands;
  for (const Expr& operand : function->operands) operands.push_back(call(operand, arguments, reader, done));
  const bool is_check = function.op() == Op::Require && reader != nullptr;
  return done[function] = is_check ? reader->checked(operands[0], operands[1]) : with_operands(*function, operands);
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  std::vector<Expr> arguments;
  for (size_t i = 0; i < node.inputs.size(); ++i)
    arguments.push_back(operands.load(i, broadcast_index(index, node.inputs[i]->shape(), node.output()->shape())));
  std::unordered_map<Expr, Expr, ExprHash> done;
  return call(function_of(node), arguments, &operands, done);
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  const Expr& function = function_of(node);
  const Dims shape = evaluate(node.output()->shape(), sizes);
  if (function.op() == Op::Argument && inputs[function->slot].shape() == shape) return {inputs[function->slot]};
  return {is_float_map(function) ? map_floats(function, inputs, shape) : interpret(node, inputs, sizes)};
}

Expr flops(const Node& node) {
  int64_t operations = 0;
  visit(function_of(node), [&](const Expr& part) {
    if (part->reads_data && (is_unary(part.op()) || is_binary(part.op()))) ++operations;
  });
  return product(node.output()->shape()) * operations;
}

}  // namespace

const Primitive kElementwise{.name = "elementwise",
                             .traits = Trait::Elementwise | Trait::KeepsAxes,
                             .infer = infer,
                             .assumption = assumption,
                             .element = element,
                             .evaluate = run,
                             .flops = flops};

Value* elementwise(Graph& graph, std::vector<Value*> inputs, const Expr& function) {
  return graph.add_node(kElementwise, std::move(inputs), {{"function", function}})->output();
}

Value* copy(Graph& graph, Value* input) { return elementwise(graph, {input}, Expr::argument(0, input->dtype())); }

const Expr& function_of(const Node& elementwise) { return elementwise.attributes.get<Expr>("function"); }

Expr call(const Expr& function, std::span<const Expr> arguments) {
  std::unordered_map<Expr, Expr, ExprHash> done;
  return call(function, arguments, nullptr, done);
}

}  // namespace eaves::ops
