#include "passes/widen_layers.h"

#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/window.h"
#include "passes/rewrite.h"

namespace eaves {
namespace {

Value* converted(Graph& graph, Value* value, DType dtype) {
  Value* result = ops::map(graph, [&](const Expr& x) { return cast(dtype, x); }, value);
  return value->constant ? passes::folded(graph, result) : result;
}

Value* widen(Graph& graph, const Node& node) {
  if (!node.is(ops::kConv) && !node.is(ops::kConvTranspose) && !node.is(ops::kMatMul) && !node.is(ops::kPool))
    return nullptr;
  const DType dtype = node.inputs[0]->dtype();
  if (!is_float(dtype) || bit_width(dtype) != 16) return nullptr;
  std::vector<Value*> inputs = node.inputs;
  for (Value*& input : inputs) input = converted(graph, input, DType::Float32);
  return converted(graph, passes::with_inputs(graph, node, std::move(inputs)), node.output()->dtype());
}

}  // namespace

void widen_layers(Graph& graph) { passes::rewrite(graph, widen); }

}  // namespace eaves
