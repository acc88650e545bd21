// Conversions between types, and arithmetic on quantised numbers.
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
/// that is left out is 0.
Value* parameter(const Call& call, std::string_view name, const Value& data, int64_t axis) {
  Value* given = call.input(name);
  if (given == nullptr) return scalar_of(call.graph(), Expr::integer(DType::UInt8, 0));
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

Results lower_quantize_linear(const Call& call) {
  const DType dtype =
      call.has("zero_point") ? call.input("zero_point")->dtype() : call.dtype("output_dtype", DType::UInt8);
  const DType scale_type = call.input("scale")->dtype();
  const DType precision =
      call.dtype("precision", is_float(scale_type) && bit_width(scale_type) > 8 ? scale_type : DType::Float32);
  const auto quantize = [&](const Expr& x, const Expr& scale, const Expr& zero) {
    // The casts round also on a device that computes in float32.
    const Expr steps = cast(precision, real(cast(precision, x)) / real(cast(precision, scale)));
    return is_float(dtype) ? conversion(call, dtype, real(steps) + real(zero)) : quantized(dtype, steps, zero);
  };
  return {ops::map(call.graph(), quantize, call.input("x"), linear_parameter(call, "scale"),
                   linear_parameter(call, "zero_point"))};
}

Results lower_dequantize_linear(const Call& call) {
  const DType dtype = call.dtype("output_dtype", call.floats("scale")->dtype());
  const auto dequantize = [&](const Expr& x, const Expr& scale, const Expr& zero) {
    return cast(dtype, (real(x) - real(zero)) * real(scale));
  };
  return {ops::map(call.graph(), dequantize, call.input("x"), linear_parameter(call, "scale"),
                   linear_parameter(call, "zero_point"))};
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

/// The input `name` less its zero point, in a type in which products add up exactly.
Value* centred(const Call& call, const std::string& name, int64_t axis) {
  Value* input = call.input(name);
  const DType dtype = is_float(input->dtype()) ? DType::Float32 : DType::Int32;
  const auto subtract = [&](const Expr& x, const Expr& zero) { return cast(dtype, x) - cast(dtype, zero); };
  return ops::map(call.graph(), subtract, input, parameter(call, name + "_zero_point", *input, axis));
}

/// `sums` of products of two inputs, whose scales lie along the given axes of the sums, as the output "y".
Value* requantized(const Call& call, Value* sums, std::pair<std::string_view, int64_t> first,
                   std::pair<std::string_view, int64_t> second) {
  const DType dtype = call.input("y_zero_point")->dtype();
  const auto requantize = [&](const Expr& total, const Expr& a, const Expr& b, const Expr& y, const Expr& zero) {
    const Expr steps = real(total) * (real(a) * real(b) / real(y));
    return is_float(dtype) ? conversion(call, dtype, steps + real(zero)) : quantized(dtype, steps, zero);
  };
  return ops::map(call.graph(), requantize, sums, parameter(call, first.first, *sums, first.second),
                  parameter(call, second.first, *sums, second.second), parameter(call, "y_scale", *sums, first.second),
                  parameter(call, "y_zero_point", *sums, first.second));
}

Value* integer_product(const Call& call) {
  return matrix_product(call.graph(), centred(call, "a", -2), centred(call, "b", -1));
}

Value* integer_convolution(const Call& call) {
  Value* input = centred(call, "x", 1);
  Value* weights = centred(call, "w", 0);
  const ops::Window window = sliding_window(call, *input, kernel_of(call, *input, *weights));
  return ops::conv(call.graph(), input, weights, call.input("B"), window, call.integer("group"));
}

Results lower_matmul_integer(const Call& call) { return {integer_product(call)}; }
Results lower_conv_integer(const Call& call) { return {integer_convolution(call)}; }

Results lower_qlinear_matmul(const Call& call) {
  return {requantized(call, integer_product(call), {"a_scale", -2}, {"b_scale", -1})};
}

Results lower_qlinear_conv(const Call& call) {
  return {requantized(call, integer_convolution(call), {"x_scale", 1}, {"w_scale", 1})};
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
