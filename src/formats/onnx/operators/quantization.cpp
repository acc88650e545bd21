// Conversions between types, and arithmetic on quantised numbers.
#include "ops/quantization.h"
#include "base/small_floats.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/window_attributes.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace eaves::onnx {
namespace {

Expr real(const Expr& x) { return cast(DType::Float32, x); }

/// A Cast gives the nearest power of two, and this the one that "round_mode" asks for.
Expr power_of_two(const Call& call, const Expr& given) {
  const double largest = largest_small_float(DType::Float8E8M0);
  const Expr x = call.flag("saturate") ? clamp(given, 1 / largest, largest) : given;
  Expr nearest = real(cast(DType::Float8E8M0, x));
  const std::string_view mode = call.choice("round_mode", {"up", "down", "nearest"});
  if (mode == "nearest") return nearest;
  return mode == "up" ? select(less(nearest, x), nearest * 2, nearest)
                      : select(less(x, nearest), nearest * 0.5, nearest);
}

/// Small floats saturate unless "saturate" says not to. Integers below 8 bits wrap, even from floats.
Expr conversion(const Call& call, DType dtype, const Expr& x) {
  if (dtype == DType::Float8E8M0) return cast(dtype, power_of_two(call, real(x)));
  if (!is_small_float(dtype)) return cast(dtype, bit_width(dtype) < 8 ? cast(DType::Int32, x) : x);
  const Expr wide = x.dtype() == DType::Float64 ? x : real(x);
  const double largest = largest_small_float(dtype);
  return cast(dtype, call.has("saturate") && !call.flag("saturate") ? wide : clamp(wide, -largest, largest));
}

Results convert(const Call& call, DType dtype) {
  Value* input = call.input("input");
  if (input->dtype() == dtype) return {input};
  return {ops::map(call.graph(), [&](const Expr& x) { return conversion(call, dtype, x); }, input)};
}

Results lower_cast(const Call& call) { return convert(call, call.dtype("to")); }
Results lower_cast_like(const Call& call) { return convert(call, call.input("target_type")->dtype()); }

/// A scale or a zero point, made to broadcast to `data`: one for all, or one for each entry along `axis`. A zero point
/// that is left out is 0, in the data's type.
Value* parameter(const Call& call, std::string_view name, const Value& data, int64_t axis) {
  Value* given = call.input(name);
  if (given == nullptr) return scalar_of(call.graph(), Expr::integer(data.dtype(), 0));
  if (product(given->shape()) == 1) return reshaped(call.graph(), given, {});
  if (given->rank() != 1) return given;
  require(-data.rank() <= axis && axis < data.rank(), "its '{}' lies along axis {}, but the tensor has {} axes", name,
          axis, data.rank());
  if (axis < 0) axis += data.rank();
  return along(call.graph(), call.shaped(name, {data.shape()[axis]}), axis, data.rank());
}

/// The same, or one for each block of "block_size" entries along "axis".
Value* linear_parameter(const Call& call, std::string_view name) {
  const Value* data = call.input("x");
  if (!call.flag("block_size") || !call.has(name)) return parameter(call, name, *data, call.integer("axis"));
  const int64_t axis = call.axis("axis", data->rank());
  const int64_t block = call.integer("block_size");
  require(block > 0 && block <= kMaxSize, "its 'block_size' must be positive, not {}", block);
  const Shape blocks = with_axis(data->shape(), axis, ceil_div(data->shape()[axis], block));
  Value* given = product(call.input(name)->shape()) == 1 ? nullptr : call.shaped(name, blocks);
  if (given == nullptr) return call.scalar(name);
  return ops::indexed(call.graph(), data->shape(), [&](Reader& at, const Index& i) {
    return at(given, with_axis(i, axis, floor_div(i[axis], block)));
  });
}

/// Rounds to even, and saturates.
Expr quantized(DType dtype, const Expr& x, const Expr& zero) {
  return cast(dtype, unary(Op::Round, real(x)) + real(zero));
}

/// The primitives take the codes that layers multiply. Arithmetic stands in for them with all other types.
Value* dequantized(Graph& graph, Value* codes, Value* scale, Value* zero) {
  if (ops::is_code(codes->dtype()) && zero->dtype() == codes->dtype())
    return ops::dequantize(graph, codes, scale, zero);
  const DType working = working_type(scale->dtype());
  const auto formula = [&](const Expr& x, const Expr& s, const Expr& z) {
    return cast(s.dtype(), (cast(working, x) - cast(working, z)) * cast(working, s));
  };
  return ops::map(graph, formula, codes, scale, zero);
}

Results lower_quantize_linear(const Call& call) {
  const DType dtype =
      call.has("zero_point") ? call.input("zero_point")->dtype() : call.dtype("output_dtype", DType::UInt8);
  const DType scale_type = call.input("scale")->dtype();
  const DType precision =
      call.dtype("precision", is_float(scale_type) && bit_width(scale_type) > 8 ? scale_type : DType::Float32);
  Graph& graph = call.graph();
  Value* scales = linear_parameter(call, "scale");
  Value* zeros =
      call.has("zero_point") ? linear_parameter(call, "zero_point") : scalar_of(graph, Expr::integer(dtype, 0));
  const bool saturates = !is_float(dtype) || !call.has("saturate") || call.flag("saturate");
  if (ops::is_code(dtype) && precision == DType::Float32 && saturates)
    return {
        ops::quantize(graph, converted(graph, call.input("x"), precision), converted(graph, scales, precision), zeros)};

  const auto quantize = [&](const Expr& x, const Expr& scale, const Expr& zero) {
    // The casts round also on a device that computes in float32.
    const Expr steps = cast(precision, real(cast(precision, x)) / real(cast(precision, scale)));
    return is_float(dtype) ? conversion(call, dtype, real(steps) + real(zero)) : quantized(dtype, steps, zero);
  };
  return {ops::map(graph, quantize, call.input("x"), scales, zeros)};
}

Results lower_dequantize_linear(const Call& call) {
  const DType dtype = call.dtype("output_dtype", call.floats("scale")->dtype());
  Graph& graph = call.graph();
  Value* scale = linear_parameter(call, "scale");
  if (scale->dtype() != dtype) scale = converted(graph, scale, DType::Float32);
  return {converted(graph, dequantized(graph, call.input("x"), scale, linear_parameter(call, "zero_point")), dtype)};
}

Results lower_dynamic_quantize_linear(const Call& call) {
  Graph& graph = call.graph();
  Value* input = converted(graph, call.floats("x"), DType::Float32);
  const auto extreme = [&](ops::Reduction which) {
    return reshaped(graph, ops::reduce(graph, input, which, axis_range(0, input->rank())), {});
  };
  const auto step = [](const Expr& low, const Expr& high) {
    const Expr range = max(high, 0) - min(low, 0);
    return select(equal(range, 0), 1, range / 255);
  };
  Value* lowest = extreme(ops::Reduction::Min);
  Value* scale = ops::map(graph, step, lowest, extreme(ops::Reduction::Max));
  Value* zero = ops::map(
      graph, [](const Expr& low, const Expr& s) { return quantized(DType::UInt8, -min(low, 0) / s, 0); }, lowest,
      scale);
  const auto quantize = [](const Expr& x, const Expr& s, const Expr& z) { return quantized(DType::UInt8, x / s, z); };
  return {ops::map(graph, quantize, input, scale, zero), scale, zero};
}

/// The input `name` less its zero point, as Int32.
Value* centred(const Call& call, const std::string& name, int64_t axis) {
  Value* input = call.indices(name);
  return dequantized(call.graph(), input, scalar_of(call.graph(), Expr::integer(DType::Int32, 1)),
                     parameter(call, name + "_zero_point", *input, axis));
}

Value* scale_of(const Call& call, const std::string& name, const Value& data, int64_t axis) {
  return converted(call.graph(), parameter(call, name + "_scale", data, axis), DType::Float32);
}

/// The numbers that the input `name` stands for.
Value* reals_of(const Call& call, const std::string& name, int64_t axis) {
  Value* input = call.input(name);
  return dequantized(call.graph(), input, scale_of(call, name, *input, axis),
                     parameter(call, name + "_zero_point", *input, axis));
}

/// `reals` as the output "y".
Value* requantized(const Call& call, Value* reals, int64_t axis) {
  Value* scale = scale_of(call, "y", *reals, axis);
  Value* zero = parameter(call, "y_zero_point", *reals, axis);
  if (ops::is_code(zero->dtype())) return ops::quantize(call.graph(), reals, scale, zero);
  const auto quantize = [&](const Expr& x, const Expr& s, const Expr& z) {
    return is_float(z.dtype()) ? conversion(call, z.dtype(), x / s + real(z)) : quantized(z.dtype(), x / s, z);
  };
  return ops::map(call.graph(), quantize, reals, scale, zero);
}

Value* convolution(const Call& call, Value* input, Value* weights, Value* bias) {
  const ops::Window window = sliding_window(call, *input, kernel_of(call, *input, *weights));
  return ops::conv(call.graph(), input, weights, bias, window, call.integer("group"));
}

Results lower_matmul_integer(const Call& call) {
  return {matrix_product(call.graph(), centred(call, "a", -2), centred(call, "b", -1))};
}

Results lower_conv_integer(const Call& call) {
  return {convolution(call, centred(call, "x", 1), centred(call, "w", 0), nullptr)};
}

Results lower_qlinear_matmul(const Call& call) {
  return {requantized(call, matrix_product(call.graph(), reals_of(call, "a", -2), reals_of(call, "b", -1)), -2)};
}

Results lower_qlinear_conv(const Call& call) {
  Value* bias = call.input("B");
  if (bias != nullptr) {
    const auto scaled = [](const Expr& b, const Expr& x, const Expr& w) { return real(b) * (x * w); };
    bias = ops::map(call.graph(), scaled, bias, scale_of(call, "x", *bias, 0), scale_of(call, "w", *bias, 0));
  }
  return {requantized(call, convolution(call, reals_of(call, "x", 1), reals_of(call, "w", 0), bias), 1)};
}

}  // namespace

std::vector<Operator> quantization_operators() {
  constexpr std::string_view kWindow = "auto_pad=NOTSET dilations group=1 kernel_shape pads strides";
  return {
      {"Cast", 6, "input", "round_mode=up saturate=1 to", lower_cast},
      {"CastLike", 15, "input target_type", "round_mode=up saturate=1", lower_cast_like},
      {"ConvInteger", 10, "x w x_zero_point? w_zero_point?", kWindow, lower_conv_integer},
      {"DequantizeLinear", 10, "x scale zero_point?", "axis=1 block_size output_dtype", lower_dequantize_linear},
      {"DynamicQuantizeLinear", 11, "x", "", lower_dynamic_quantize_linear},
      {"MatMulInteger", 10, "a b a_zero_point? b_zero_point?", "", lower_matmul_integer},
      {"QLinearConv", 10, "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B?", kWindow,
       lower_qlinear_conv},
      {"QLinearMatMul", 10, "a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point", "",
       lower_qlinear_matmul},
      {"QuantizeLinear", 10, "x scale zero_point?", "axis=1 block_size output_dtype precision saturate=1",
       lower_quantize_linear},
  };
}

}  // namespace eaves::onnx
