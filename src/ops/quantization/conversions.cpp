#include "base/small_floats.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/quantization.h"

namespace eaves::ops {
namespace {

constexpr EnumAttribute<Ties, 2> kTies{"ties", {"even", "up"}};

Expr real(const Expr& x) { return cast(DType::Float32, x); }

Expr nearest_code(const Expr& steps, const Expr& zero, Ties ties) {
  const DType dtype = zero.dtype();
  if (is_float(dtype))
    return cast(dtype, clamp(steps + real(zero), -largest_small_float(dtype), largest_small_float(dtype)));
  return cast(dtype, (ties == Ties::Even ? unary(Op::Round, steps) : unary(Op::Floor, steps + 0.5)) + real(zero));
}

Shape common_shape(const Node& node) {
  Shape shape;
  for (const Value* input : node.inputs) shape = broadcast_shapes(shape, input->shape());
  return shape;
}

std::vector<TensorType> infer_codes(const Node& node) {
  expect_operands(node, 3);
  const DType dtype = node.inputs[2]->dtype();
  require(node.inputs[0]->dtype() == DType::Float32 && node.inputs[1]->dtype() == DType::Float32 && is_code(dtype),
          "quantize takes float32 numbers and scales, and an 8-bit zero point");
  kTies.read(node);
  return {{dtype, common_shape(node)}};
}

std::vector<TensorType> infer_reals(const Node& node) {
  expect_operands(node, 3);
  const DType codes = node.inputs[0]->dtype();
  const DType dtype = node.inputs[1]->dtype();
  require(is_code(codes) && node.inputs[2]->dtype() == codes,
          "dequantize takes codes and a zero point of one 8-bit type");
  require(is_float(dtype) || (dtype == DType::Int32 && !is_float(codes)), "the scale of {} cannot be {}",
          to_string(codes), to_string(dtype));
  return {{dtype, common_shape(node)}};
}

Expr assumption(const Node& node) { return kElementwise.assumption(node); }

Expr element(const Node& node, const Index& index, Operands& operands) {
  std::vector<Expr> loaded;
  for (const Value* input : node.inputs)
    loaded.push_back(operands.load(loaded.size(), broadcast_index(index, input->shape(), node.output()->shape())));
  return convert(node, loaded[0], loaded[1], loaded[2]);
}

Expr flops(const Node& node) { return product(node.output()->shape()) * 2; }

}  // namespace

const Primitive kQuantize{.name = "quantize",
                          .traits = Trait::Elementwise | Trait::KeepsAxes,
                          .infer = infer_codes,
                          .assumption = assumption,
                          .element = element,
                          .flops = flops};

const Primitive kDequantize{.name = "dequantize",
                            .traits = Trait::Elementwise | Trait::KeepsAxes,
                            .infer = infer_reals,
                            .assumption = assumption,
                            .element = element,
                            .flops = flops};

bool is_code(DType dtype) { return dtype == DType::Int8 || dtype == DType::UInt8 || dtype == DType::Float8E4M3FN; }

Value* quantize(Graph& graph, Value* reals, Value* scale, Value* zero, Ties ties) {
  return graph.add_node(kQuantize, {reals, scale, zero}, {kTies.entry(ties)})->output();
}

Value* dequantize(Graph& graph, Value* codes, Value* scale, Value* zero) {
  return graph.add_node(kDequantize, {codes, scale, zero})->output();
}

Expr convert(const Node& conversion, const Expr& x, const Expr& scale, const Expr& zero) {
  if (conversion.is(kQuantize)) return nearest_code(x / scale, zero, kTies.read(conversion));
  const DType working = accumulator_of(scale.dtype());
  return cast(scale.dtype(), (cast(working, x) - cast(working, zero)) * cast(working, scale));
}

}  // namespace eaves::ops
