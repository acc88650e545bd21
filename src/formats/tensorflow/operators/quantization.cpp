// The nodes that training for quantisation leaves. They round floats to levels, which are 8-bit codes where those fit.
#include "ops/quantization.h"

#include <cmath>

#include "formats/tensorflow/lowering/call.h"

namespace eaves::tensorflow {
namespace {

using X = const Expr&;

/// Level i, from `first` to `last`, stands for (i - zero) * step.
struct Levels {
  double first, last;
  Value* step;  ///< 0 for a range that holds only 0.
  Value* zero;
  ops::Ties ties = ops::Ties::Up;
};

Value* rounded(Graph& graph, Value* input, const Levels& levels) {
  Value* divisor = ops::map(graph, [](X step) { return select(equal(step, 0), 1, step); }, levels.step);
  const auto limited = [&](X x, X step, X zero) {
    return clamp(x, (levels.first - zero) * step, (levels.last - zero) * step);
  };
  const double count = levels.last - levels.first + 1;
  if (count != 256 || input->dtype() != DType::Float32) input = ops::map(graph, limited, input, divisor, levels.zero);

  if (count <= 256 && input->dtype() == DType::Float32) {
    const DType dtype = levels.first < 0 ? DType::Int8 : DType::UInt8;
    Value* zero = ops::map(graph, [&](X level) { return cast(dtype, level); }, levels.zero);
    return ops::dequantize(graph, ops::quantize(graph, input, divisor, zero, levels.ties), levels.step, zero);
  }
  const auto nearest = [&](X x, X by, X step) {
    return (levels.ties == ops::Ties::Up ? unary(Op::Floor, x / by + 0.5) : unary(Op::Round, x / by)) * step;
  };
  return ops::map(graph, nearest, input, divisor, levels.step);
}

Value* number(Graph& graph, DType dtype, double value) { return ops::generate(graph, {}, Expr::real(dtype, value)); }

/// The range moves, so that 0 is one of the levels.
Results lower_fake_quantization(const Call& call) {
  Graph& graph = call.graph();
  const int64_t bits = call.integer("num_bits", 8);
  require(bits >= 2 && bits <= 16, "it cannot quantise to {} bits", bits);
  const double first = call.flag("narrow_range") ? 1 : 0;
  const double last = (1 << bits) - 1;
  Value* low = call.count() > 1 ? call.input(1) : number(graph, DType::Float32, call.real("min", -6));
  Value* high = call.count() > 1 ? call.input(2) : number(graph, DType::Float32, call.real("max", 6));
  Value* step = ops::map(graph, [&](X from, X to) { return (to - from) / (last - first); }, low, high);
  const auto level_of_zero = [&](X from, X by) {
    return select(equal(by, 0), first, unary(Op::Floor, clamp(first - from / by, first, last) + 0.5));
  };
  return {rounded(graph, call.input(0), {first, last, step, ops::map(graph, level_of_zero, low, step)})};
}

/// As in models that were trained for TensorRT's INT8.
Results lower_quantize_and_dequantize(const Call& call) {
  Graph& graph = call.graph();
  const bool is_third = call.is("QuantizeAndDequantizeV3");
  const int64_t bits = is_third ? call.size(3).constant().value_or(0) : call.integer("num_bits", 8);
  if (bits < 2 || bits > 24 || !call.flag("range_given", is_third))
    fail(ErrorKind::Unsupported, "it needs a given range, and a constant number of bits from 2 to 24");
  const bool is_signed = call.flag("signed_input", true);
  const double first = is_signed ? -(1 << (bits - 1)) + (call.flag("narrow_range") ? 1 : 0) : 0;
  const double last = (1 << (is_signed ? bits - 1 : bits)) - 1;
  const auto step_between = [&](X low, X high) {
    const auto step_for = [](double level, X end) { return select(less(0, end * level), end / level, 0); };
    return max(step_for(first, low), step_for(last, high));
  };
  Value* input = call.input(0);
  const int64_t axis = call.integer("axis", -1);
  const auto end = [&](size_t position) {
    return axis == -1 ? call.input(position)
                      : along(graph, call.input(position, 1, 1), checked_axis(axis, input->rank()), input->rank());
  };
  return {rounded(graph, input,
                  {first, last, ops::map(graph, step_between, end(1), end(2)), number(graph, input->dtype(), 0),
                   call.string("round_mode") == "HALF_UP" ? ops::Ties::Up : ops::Ties::Even})};
}

}  // namespace

std::vector<Operator> quantization_operators() {
  return {
      {"FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", lower_fake_quantization},
      {"QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4", lower_quantize_and_dequantize},
  };
}

}  // namespace eaves::tensorflow
