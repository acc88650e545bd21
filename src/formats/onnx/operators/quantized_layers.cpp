// The operators that ONNX Runtime's quantisers write, in terms of the standard's.
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/operators/attention.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

/// The input `name`, with its "_scale" and "_zero_point".
Value* dequantized(const Call& call, const std::string& name) {
  return call.apply("DequantizeLinear",
                    {call.input(name), call.input(name + "_scale"), call.input(name + "_zero_point")})[0];
}

Value* quantized(const Call& call, Value* reals, DType dtype) {
  Value* zero =
      call.has("y_zero_point") ? call.input("y_zero_point") : scalar_of(call.graph(), Expr::integer(dtype, 0));
  return call.apply("QuantizeLinear", {reals, call.input("y_scale"), zero})[0];
}

Lowering standard(std::string_view op) {
  return [op](const Call& call) { return call.apply(op, call.inputs(), call.attributes_but({})); };
}

Lowering on_two_reals(std::string_view op) {
  return [op](const Call& call) -> Results {
    Value* reals = call.apply(op, {dequantized(call, "a"), dequantized(call, "b")})[0];
    return {quantized(call, reals, call.input("a")->dtype())};
  };
}

Lowering on_reals(std::string_view op) {
  return [op](const Call& call) -> Results {
    Graph& graph = call.graph();
    Value* input = dequantized(call, "x");
    const bool is_moved = call.flag("channels_last") && input->rank() > 2;
    if (is_moved) input = with_axis_moved(graph, input, input->rank() - 1, 1);
    Value* reals = call.apply(op, {input}, call.attributes_but({"channels_last"}))[0];
    if (is_moved) reals = with_axis_moved(graph, reals, 1, reals->rank() - 1);
    return {quantized(call, reals, call.input("x")->dtype())};
  };
}

/// Before opset 13, a softmax spans all axes from "axis" on.
Results lower_softmax(const Call& call) {
  Graph& graph = call.graph();
  Value* input = dequantized(call, "x");
  const Shape shape = input->shape();
  const int64_t axis = call.axis("axis", input->rank());
  if (call.integer("opset") < 13)
    input = reshaped(graph, input, joined({part(shape, 0, axis), {product(part(shape, axis))}}));
  Value* reals = reshaped(graph, call.apply("Softmax", {input}, {{"axis", axis}})[0], shape);
  return {quantized(call, reals, call.input("x")->dtype())};
}

Results lower_concat(const Call& call) {
  const Results& inputs = call.inputs();
  require(inputs.size() % 3 == 2, "each of its tensors must come with a scale and a zero point");
  Results reals;
  for (auto tensor = inputs.begin() + 2; tensor != inputs.end(); tensor += 3)
    reals.push_back(call.apply("DequantizeLinear", {tensor, tensor + 3})[0]);
  return {quantized(call, call.apply("Concat", reals, call.attributes_but({}))[0], inputs[2]->dtype())};
}

Results lower_where(const Call& call) {
  Value* reals = call.apply("Where", {call.input("condition"), dequantized(call, "a"), dequantized(call, "b")})[0];
  return {quantized(call, reals, call.input("a")->dtype())};
}

/// A product of integers, times the scales of its operands.
Value* rescaled(Graph& graph, Value* sums, Value* a_scale, Value* b_scale, double alpha = 1) {
  const auto scale = [&](const Expr& total, const Expr& a, const Expr& b) {
    return cast(a.dtype(), cast(DType::Float32, total) * (widened(a) * widened(b) * alpha));
  };
  return ops::map(graph, scale, sums, a_scale, b_scale);
}

/// With the weights "b", which have one scale or one for each column, and "bias".
Value* projected(const Call& call, Value* a, Value* a_scale, Value* a_zero_point) {
  Value* sums = call.apply("MatMulInteger", {a, call.input("b"), a_zero_point, call.input("b_zero_point")})[0];
  return sum(call.graph(), rescaled(call.graph(), sums, a_scale, call.floats("b_scale")), call.input("bias"));
}

Results lower_matmul_to_float(const Call& call) {
  return {projected(call, call.input("a"), call.floats("a_scale"), call.input("a_zero_point"))};
}

Results lower_dynamic_matmul(const Call& call) {
  const Results a = call.apply("DynamicQuantizeLinear", {call.input("a")});
  return {projected(call, a[0], a[1], a[2])};
}

Results lower_attention(const Call& call) { return attend_to_projections(call, lower_matmul_to_float(call)[0]); }

/// The result is a float, unless it has a scale of its own.
Results lower_gemm(const Call& call) {
  Graph& graph = call.graph();
  const auto matrix = [&](std::string_view name, std::string_view transposes) {
    Value* input = call.input(name);
    require(input->rank() == 2, "its input '{}' must be a matrix, but is {}", name, to_string(input->type));
    return call.flag(transposes) ? with_axis_moved(graph, input, 1, 0) : input;
  };
  Value* sums = call.apply("MatMulInteger", {matrix("a", "transA"), matrix("b", "transB"), call.input("a_zero_point"),
                                             call.input("b_zero_point")})[0];
  Value* reals = rescaled(graph, sum(graph, sums, call.input("c")), call.floats("a_scale"), call.floats("b_scale"),
                          call.real("alpha"));
  return {call.has("y_scale") ? quantized(call, reals, call.input("a")->dtype()) : reals};
}

Results lower_embedding(const Call& call) {
  const auto table = [&](const std::string& name) { return call.has(name) ? dequantized(call, name) : nullptr; };
  return call.apply("com.microsoft.EmbedLayerNormalization",
                    {call.input("input_ids"), call.input("segment_ids"), table("word"), table("position"),
                     table("segment"), table("gamma"), table("beta"), call.input("mask")},
                    call.attributes_but({}));
}

/// The weights are [directions, features, gates], with a scale for each direction or for each gate too.
Results lower_lstm(const Call& call) {
  Graph& graph = call.graph();
  const auto weights = [&](const std::string& name) {
    Value* codes = call.indices(name);
    require(codes->rank() == 3, "its input '{}' must have 3 axes, but is {}", name, to_string(codes->type));
    const auto parameter = [&](const std::string& suffix) {
      Value* given = call.input(name + suffix);
      return reshaped(graph, given, {codes->shape()[0], 1, given->rank() == 2 ? codes->shape()[2] : 1});
    };
    return with_axis_moved(
        graph, call.apply("DequantizeLinear", {codes, parameter("_scale"), parameter("_zero_point")})[0], 2, 1);
  };
  Results inputs(call.inputs().begin(), call.inputs().begin() + 8);
  inputs[1] = weights("W");
  inputs[2] = weights("R");
  return call.apply("LSTM", inputs, call.attributes_but({}));
}

/// The code at `position` of a row of bytes that each hold several, the first in the lowest bits.
Expr code_at(Reader& at, Value* rows, const Expr& row, const Expr& position, int64_t bits) {
  const int64_t per_byte = 8 / bits;
  Expr byte = cast(DType::Int64, at(rows, {row, floor_div(position, per_byte)}));
  for (int64_t place = 1; place < per_byte; ++place)
    byte = select(less(floor_mod(position, per_byte), place), byte, floor_div(byte, int64_t{1} << bits));
  return cast(DType::Float32, floor_mod(byte, int64_t{1} << bits));
}

/// The weights are [N, K], in blocks along K that each have a scale and a zero point.
Results lower_matmul_n_bits(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.floats("A", 1);
  const int64_t bits = call.integer("bits");
  const int64_t block = call.integer("block_size");
  const Expr n = call.integer("N");
  require(bits == 2 || bits == 4 || bits == 8, "its 'bits' must be 2, 4 or 8, not {}", bits);
  require(block > 0 && block <= kMaxSize && block % 8 == 0, "its 'block_size' must be a multiple of 8, not {}", block);
  if (call.flag("weight_prepacked"))
    fail(ErrorKind::Unsupported, "its weights are laid out for one of ONNX Runtime's kernels");
  const Expr blocks = ceil_div(call.integer("K"), block);
  Value* codes = reshaped(graph, call.indices("B"), {n, blocks * (block * bits / 8)});
  Value* scales = reshaped(graph, call.floats("scales"), {n, blocks});
  Value* groups = call.shaped("g_idx", {call.integer("K")});
  Value* zeros = call.input("zero_points");
  if (zeros != nullptr)
    zeros = reshaped(graph, zeros, {n, is_float(zeros->dtype()) ? blocks : ceil_div(blocks * bits, 8)});

  Value* weights = ops::indexed(graph, {n, call.integer("K")}, [&](Reader& at, const Index& i) {
    const Expr group = groups != nullptr ? cast(DType::Int64, at(groups, {i[1]})) : floor_div(i[1], block);
    Expr zero = Expr::real(DType::Float32, 1 << (bits - 1));
    if (zeros != nullptr)
      zero = is_float(zeros->dtype()) ? widened(at(zeros, {i[0], group})) : code_at(at, zeros, i[0], group, bits);
    return cast(input->dtype(), (code_at(at, codes, i[0], i[1], bits) - zero) * widened(at(scales, {i[0], group})));
  });
  return {matrix_product(graph, input, weights, call.input("bias"), /*transpose_b=*/true)};
}

/// Bytes that each hold several codes along the last axis, as `count` codes.
Value* unpacked(const Call& call, Value* bytes, const Expr& count) {
  const int64_t bits = call.integer("bits");
  if (bytes->dtype() != DType::UInt8 || bits == 8) return bytes;
  const Shape rows = part(bytes->shape(), 0, bytes->rank() - 1);
  Value* matrix = reshaped(call.graph(), bytes, {product(rows), bytes->shape().back()});
  Value* codes = ops::indexed(call.graph(), {product(rows), count}, [&](Reader& at, const Index& i) {
    return cast(DType::UInt8, code_at(at, matrix, i[0], i[1], bits));
  });
  return reshaped(call.graph(), codes, joined({rows, {count}}));
}

Results lower_gather(const Call& call) {
  Value* data = call.indices("data");
  Value* scales = call.floats("scales", 1);
  const int64_t bits = call.integer("bits");
  require(bits == 2 || bits == 4 || bits == 8, "its 'bits' must be 2, 4 or 8, not {}", bits);
  const int64_t axis = call.axis("quantize_axis", data->rank());
  Value* zeros =
      call.has("zero_points")
          ? unpacked(call, call.indices("zero_points"), scales->shape().back())
          : scalar_of(call.graph(), Expr::integer(data->dtype(), data->dtype() == DType::UInt8 ? 1 << (bits - 1) : 0));
  Value* table =
      call.apply("DequantizeLinear", {unpacked(call, data, data->shape().back() * (8 / bits)), scales, zeros},
                 {{"axis", axis}, {"block_size", call.integer("block_size")}})[0];
  return call.apply("Gather", {table, call.input("indices")}, {{"axis", call.integer("gather_axis")}});
}

}  // namespace

std::vector<Operator> quantized_layer_operators() {
  constexpr std::string_view kOne = "x x_scale x_zero_point? y_scale y_zero_point?";
  constexpr std::string_view kTwo = "a a_scale a_zero_point? b b_scale b_zero_point? y_scale y_zero_point?";
  return {
      {"com.microsoft.DequantizeLinear", 1, "x scale zero_point?", "axis", standard("DequantizeLinear")},
      {"com.microsoft.DynamicQuantizeLSTM", 1,
       "X W R B? sequence_lens? initial_h? initial_c? P? W_scale W_zero_point R_scale R_zero_point",
       "activation_alpha activation_beta activations clip direction hidden_size input_forget", lower_lstm,
       "Only the weights are rounded."},
      {"com.microsoft.DynamicQuantizeMatMul", 1, "a b b_scale b_zero_point? bias?", "", lower_dynamic_matmul},
      {"com.microsoft.GatherBlockQuantized", 1, "data indices scales zero_points?",
       "bits=4 block_size=128 gather_axis=0 quantize_axis=1", lower_gather},
      {"com.microsoft.MatMulIntegerToFloat", 1, "a b a_scale b_scale a_zero_point? b_zero_point? bias?", "",
       lower_matmul_to_float},
      {"com.microsoft.MatMulNBits", 1, "A B scales zero_points? g_idx? bias?",
       "K N accuracy_level bits=4 block_size weight_prepacked", lower_matmul_n_bits,
       "The weights are unpacked when building."},
      {"com.microsoft.QAttention", 1, "a b bias a_scale b_scale mask? a_zero_point? b_zero_point? past?",
       "do_rotary mask_filter_value=-10000 num_heads past_present_share_buffer scale unidirectional", lower_attention,
       "As Attention."},
      {"com.microsoft.QEmbedLayerNormalization", 1,
       "input_ids segment_ids? word position segment? gamma beta mask? word_scale position_scale segment_scale? "
       "gamma_scale "
       "beta_scale word_zero_point position_zero_point segment_zero_point? gamma_zero_point beta_zero_point",
       "epsilon mask_index_type", lower_embedding},
      {"com.microsoft.QGemm", 1, "a a_scale a_zero_point b b_scale b_zero_point c? y_scale? y_zero_point?",
       "alpha=1 transA transB", lower_gemm},
      {"com.microsoft.QLinearAdd", 1, kTwo, "", on_two_reals("Add")},
      {"com.microsoft.QLinearAveragePool", 1, kOne,
       "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides", on_reals("AveragePool")},
      {"com.microsoft.QLinearConcat", 1, "y_scale y_zero_point inputs*", "axis", lower_concat},
      {"com.microsoft.QLinearGlobalAveragePool", 1, kOne, "channels_last", on_reals("GlobalAveragePool")},
      {"com.microsoft.QLinearLeakyRelu", 1, kOne, "alpha", on_reals("LeakyRelu")},
      {"com.microsoft.QLinearMul", 1, kTwo, "", on_two_reals("Mul")},
      {"com.microsoft.QLinearSigmoid", 1, kOne, "", on_reals("Sigmoid")},
      {"com.microsoft.QLinearSoftmax", 1, kOne, "axis=-1 opset", lower_softmax},
      {"com.microsoft.QLinearWhere", 1, "condition a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point",
       "", lower_where},
      {"com.microsoft.QuantizeLinear", 1, "x scale zero_point?", "axis", standard("QuantizeLinear")},
  };
}

}  // namespace eaves::onnx
