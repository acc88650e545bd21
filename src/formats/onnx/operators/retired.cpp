// Operators that the standard tried, and dropped in opset 10. Models from Caffe, Core ML and early PyTorch have them.
#include "base/elements.h"
#include "formats/common/formulas.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

Expr affine(const Expr& x, const Call& call) { return x * call.real("alpha") + call.real("beta"); }

Expr parametric_softplus(const Expr& x, const Call& call) {
  return formulas::softplus(x * call.real("beta")) * call.real("alpha");
}

Expr scaled_tanh(const Expr& x, const Call& call) {
  return unary(Op::Tanh, x * call.real("beta")) * call.real("alpha");
}

Results lower_image_scaler(const Call& call) {
  Graph& graph = call.graph();
  Value* image = call.floats_of_rank("input", 4);
  Value* scaled = ops::map(graph, [&](const Expr& x) { return x * call.real("scale"); }, image);
  const std::vector<double> biases = call.reals("bias");
  if (biases.empty()) return {scaled};
  Value* bias = graph.add_constant(tensor_of_reals(image->dtype(), {std::ssize(biases), 1, 1}, biases));
  return {sum(graph, scaled, bias)};
}

/// "border" is left, top, right and bottom. With "scale", a height and a width, the last two do not count.
Results lower_crop(const Call& call) {
  Value* image = call.floats_of_rank("input", 4);
  const Dims border = call.integers("border");
  const Dims sizes = call.integers("scale");
  require(border.size() == 4 && (sizes.empty() || sizes.size() == 2),
          "its 'border' must have 4 entries, and its 'scale' 2");
  for (const int axis : {0, 1}) {
    const Expr start = border[1 - axis];
    const Expr size = sizes.empty() ? image->shape()[2 + axis] - start - border[3 - axis] : sizes[axis];
    image = section(call.graph(), image, 2 + axis, start, size);
  }
  return {image};
}

Results lower_dynamic_slice(const Call& call) { return call.apply("Slice", call.inputs()); }

}  // namespace

std::vector<Operator> retired_operators() {
  constexpr std::string_view kRetired = "No longer in the standard.";
  return {
      {"Affine", 1, "X", "alpha=1 beta=0", each_real(affine), kRetired},
      {"Crop", 1, "input", "border scale", lower_crop, kRetired},
      {"DynamicSlice", 1, "data starts ends axes?", "", lower_dynamic_slice, kRetired},
      {"ImageScaler", 1, "input", "bias scale=1", lower_image_scaler, kRetired},
      {"ParametricSoftplus", 1, "X", "alpha beta", each_real(parametric_softplus), kRetired},
      {"ScaledTanh", 1, "input", "alpha beta", each_real(scaled_tanh), kRetired},
  };
}

}  // namespace eaves::onnx
