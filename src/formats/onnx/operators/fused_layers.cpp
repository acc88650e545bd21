// Layers that ONNX Runtime's optimisers put together, taken apart again: eaves fuses by itself.
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

/// "activation" names a standard operator, whose parameters are given in order.
Value* activated(const Call& call, Value* input, const std::vector<double>& parameters) {
  if (!call.has("activation") || call.string("activation").empty()) return input;
  const std::string& op = call.string("activation");
  Results inputs = {input};
  model::Attributes attributes;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (op == "Clip")
      inputs.push_back(scalar_of(call.graph(), Expr::real(input->dtype(), parameters[i])));
    else
      attributes[i == 0 ? "alpha" : op == "Selu" ? "gamma" : "beta"] = parameters[i];
  }
  return call.apply(op, std::move(inputs), std::move(attributes))[0];
}

Results lower_fused_conv(const Call& call) {
  Value* sums = call.apply("Conv", {call.input("X"), call.input("W"), call.input("B")},
                           call.attributes_but({"activation", "activation_params"}))[0];
  return {activated(call, sum(call.graph(), sums, call.input("Z")), call.reals("activation_params"))};
}

Results lower_fused_gemm(const Call& call) {
  Value* sums =
      call.apply("Gemm", call.inputs(),
                 call.attributes_but({"activation", "activation_alpha", "activation_beta", "activation_gamma"}))[0];
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"})
    if (call.has(name)) parameters.push_back(call.real(name));
  return {activated(call, sums, parameters)};
}

Results lower_nhwc_conv(const Call& call) {
  Graph& graph = call.graph();
  const auto channels_first = [&](std::string_view name) {
    Value* input = call.floats(name, 3);
    return with_axis_moved(graph, input, input->rank() - 1, 1);
  };
  Value* output =
      call.apply("Conv", {channels_first("X"), channels_first("W"), call.input("B")}, call.attributes_but({}))[0];
  return {with_axis_moved(graph, output, 1, output->rank() - 1)};
}

Results lower_group_norm(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.floats("X", 3);
  const int64_t channels = call.flag("channels_last") ? input->rank() - 1 : 1;
  Value* output = call.apply("GroupNormalization",
                             {with_axis_moved(graph, input, channels, 1), call.input("gamma"), call.input("beta")},
                             {{"epsilon", call.real("epsilon")}, {"num_groups", call.integer("groups")}})[0];
  if (call.flag("activation")) output = call.apply("Swish", {output})[0];
  return {with_axis_moved(graph, output, 1, channels)};
}

Results lower_bias_add(const Call& call) {
  require_one_type(call.inputs());
  return {sum(call.graph(), sum(call.graph(), call.input("X"), call.input("bias")), call.input("skip"))};
}

/// The second half of the features gates the first.
Results lower_bias_split_gelu(const Call& call) {
  Graph& graph = call.graph();
  require_one_type(call.inputs());
  Value* biased = sum(graph, call.floats("X", 1), call.input("bias"));
  const int64_t last = biased->rank() - 1;
  const Expr half = exact_quotient(biased->shape()[last], 2, "number of features");
  return call.apply("Mul", {section(graph, biased, last, 0, half),
                            call.apply("Gelu", {section(graph, biased, last, half, half)})[0]});
}

/// T5's bias for each head and each distance between a query and a key. Short distances have a bucket each, and longer
/// ones share buckets that widen geometrically. The table is declared [buckets, heads], but stored by head.
Results lower_relative_position_bias(const Call& call) {
  const Shape declared = call.floats_of_rank("bias_table", 2)->shape();
  Value* table = reshaped(call.graph(), call.input("bias_table"), {declared[1], declared[0]});
  const bool looks_ahead = call.flag("is_bidirectional");
  const Expr buckets = looks_ahead ? floor_div(declared[0], 2) : declared[0];
  const Expr exact = floor_div(buckets, 2);
  const auto log_ratio = [&](const Expr& distance) {
    return unary(Op::Log, cast(DType::Float32, distance) / cast(DType::Float32, exact));
  };
  const Shape shape = {1, declared[1], call.size("query_length"), call.size("key_length")};
  return {ops::indexed(call.graph(), shape, [&](Reader& at, const Index& i) {
    const Expr distance = max(i[2] - i[3], looks_ahead ? i[3] - i[2] : 0);
    const Expr share = log_ratio(max(distance, exact)) / log_ratio(call.integer("max_distance"));
    const Expr far = exact + cast(DType::Int64, share * cast(DType::Float32, buckets - exact));
    const Expr side = looks_ahead ? select(less(i[2], i[3]), buckets, 0) : 0;
    return at(table, {i[1], side + select(less(distance, exact), distance, min(far, buckets - 1))});
  })};
}

}  // namespace

std::vector<Operator> fused_layer_operators() {
  return {
      {"com.microsoft.BiasAdd", 1, "X bias skip", "", lower_bias_add},
      {"com.microsoft.BiasSplitGelu", 1, "X bias", "", lower_bias_split_gelu},
      {"com.microsoft.FusedConv", 1, "X W B? Z?",
       "activation activation_params auto_pad dilations group kernel_shape pads strides", lower_fused_conv},
      {"com.microsoft.FusedGemm", 1, "A B C?",
       "activation activation_alpha activation_beta activation_gamma alpha beta transA transB", lower_fused_gemm},
      {"com.microsoft.GroupNorm", 1, "X gamma beta", "activation channels_last=1 epsilon=1e-5 groups",
       lower_group_norm},
      {"com.microsoft.NhwcConv", 1, "X W B?", "auto_pad dilations group kernel_shape pads strides", lower_nhwc_conv},
      {"com.microsoft.RelativePositionBias", 1, "bias_table query_length key_length", "is_bidirectional max_distance",
       lower_relative_position_bias},
  };
}

}  // namespace eaves::onnx
