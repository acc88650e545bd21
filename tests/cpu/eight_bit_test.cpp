// Layers of 8-bit integers, which must give the reference's every bit, and the steps between them.
#include <gmock/gmock.h>

#include "base/elements.h"
#include "cpu/seeded.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantization.h"
#include "ops/reduce.h"

namespace eaves {
namespace {

using testing::HasSubstr;

Expr real(const Expr& x) { return cast(DType::Float32, x); }

class Bytes : public SeededTest {
 protected:
  Bytes() { sets = cpu::usable_instruction_sets(); }

  DType input_type() const { return GetParam() % 2 == 0 ? DType::UInt8 : DType::Int8; }
  DType any_type() { return between(0, 1) == 0 ? DType::UInt8 : DType::Int8; }

  /// Each is shifted right by up to `most_shift` bits.
  Tensor codes(DType dtype, const Dims& shape, int most_shift = 0) {
    Dims values(element_count(shape));
    for (int64_t& value : values) value = wrap_to(dtype, between(0, 255)) >> between(0, most_shift);
    return tensor_of_integers(dtype, shape, values);
  }

  /// Processors without VNNI have one way for activations that are mostly small, and one for the others.
  Tensors inputs_for(const Graph& graph, const Bindings& sizes) override {
    Tensors inputs = random_inputs(graph, sizes);
    for (Tensor& input : inputs)
      if (ops::is_code(input.dtype())) input = codes(input.dtype(), input.shape(), GetParam() % 4 == 0 ? 3 : 0);
    return inputs;
  }

  Value* channels_last_input(const Shape& shape, DType dtype) {
    if (shape.size() != 4) return g.input(shape, dtype);
    return ops::transpose(g, g.input({shape[0], shape[2], shape[3], shape[1]}, dtype), {0, 3, 1, 2});
  }
  /// Transposes would move past the nodes after them, but not past a pool.
  Value* pooled_image(int64_t channels) { return ops::pool(g, any_image(channels), square(3, 1, 1), {}); }
  Value* any_image(int64_t channels) { return channels_last_input(any_image_shape(channels), input_type()); }
  Value* stored_channels_last(Value* x) { return x->rank() == 4 ? ops::transpose(g, x, {0, 2, 3, 1}) : x; }

  Value* conv(Value* x, int64_t channels, const ops::Window& window, int64_t groups = 1) {
    const Dims shape{channels, x->shape()[1].value() / groups, window.size[0], window.size[1]};
    return ops::eight_bit_conv(g, x, g.add_constant(codes(DType::Int8, shape)), window, groups);
  }

  /// As a model with a zero point has it.
  Value* conv_padded_with_any_code(Value* x, int64_t channels, ops::Window window, int64_t groups = 1) {
    const auto amounts = [](Shape& pads) { return Shape{0, 0, std::exchange(pads[0], 0), std::exchange(pads[1], 0)}; };
    Value* padded = ops::pad(g, x, amounts(window.pads_before), amounts(window.pads_after), ops::PadMode::Constant,
                             g.add_constant(codes(x->dtype(), {})));
    return conv(padded, channels, window, groups);
  }

  /// A scale and an offset for each channel, which bring sums to about the range of a byte.
  Value* scaled(Value* sums) {
    const Node& layer = *sums->producer;
    const Dims shape = layer.is(ops::kConv) ? Dims{sums->shape()[1].value(), 1, 1} : Dims{sums->shape().back().value()};
    const auto depth = static_cast<double>(layer.inputs[1]->constant->element_count()) / shape[0];
    const auto affine = [](const Expr& sum, const Expr& scale, const Expr& offset) {
      return real(sum) * scale + offset;
    };
    return ops::map(g, affine, sums, g.weights(shape, 0.03 / std::sqrt(depth)), g.weights(shape, 40));
  }

  Value* quantized(Value* x, DType dtype, double zero = 0) {
    return ops::map(g, [&](const Expr& a) { return cast(dtype, unary(Op::Round, a) + zero); }, x);
  }

  Value* dequantized(Value* x, double zero = 0) {
    return ops::map(g, [&](const Expr& a) { return (real(a) - zero) * 0.7; }, x);
  }

  /// Epilogues that stay in registers, and others that are interpreted.
  Value* any_ending(Value* sums) {
    const auto any_zero = [&] { return static_cast<double>(one_of({0, between(-100, 100)})); };
    const auto residual = [&] { return dequantized(channels_last_input(sums->shape(), any_type()), any_zero()); };
    const auto to_codes = [&](Value* x) { return quantized(x, any_type(), any_zero()); };
    const auto hard_swish = [](const Expr& a) { return a * clamp(a * 0.01 + 0.5, 0, 1); };
    const auto limited = [](const Expr& a) { return clamp(a, -20.3, 90.5); };
    const auto activated = [&] {
      return to_codes(ops::map(g, hard_swish, dequantized(to_codes(scaled(sums)), any_zero())));
    };
    switch (GetParam() % 9) {
      case 0: return stored_channels_last(sums);
      case 1: return stored_channels_last(to_codes(ops::map(g, limited, scaled(sums))));
      case 2: return stored_channels_last(to_codes(g.relu(g.add(scaled(sums), residual()))));
      case 3: return stored_channels_last(to_codes(g.add(dequantized(to_codes(scaled(sums)), any_zero()), residual())));
      case 4: return stored_channels_last(g.relu(g.add(scaled(sums), residual())));
      case 5: return stored_channels_last(to_codes(ops::map(g, hard_swish, scaled(sums))));
      case 6: return stored_channels_last(activated());
      case 7: return stored_channels_last(to_codes(g.add(dequantized(activated(), any_zero()), residual())));
      default: return to_codes(scaled(sums));
    }
  }

  std::string check_exactly(Value* result) { return check(result, 0); }
};

using ByteConvolutions = Bytes;
TEST_P(ByteConvolutions, MatchTheReference) {
  const int64_t groups = one_of({1, 1, 2, 3});
  const ops::Window window = GetParam() % 3 == 0 ? any_window(1, between(1, 2)) : any_window();
  Value* x = any_image(groups * one_of({between(2, 30), 4 * between(1, 9)}));
  EXPECT_THAT(check_exactly(any_ending(conv(x, groups * between(1, 140 / groups), window, groups))), HasSubstr("int8"));
}
INSTANTIATE_TEST_SUITE_P(Seeded, ByteConvolutions, testing::Range(0, 18));

using FirstByteLayers = Bytes;
TEST_P(FirstByteLayers, ReadImagesInAnyLayout) {
  const int64_t channels = 1 + GetParam() % 4;
  Value* x = GetParam() < 5 ? g.input(any_image_shape(channels), input_type()) : any_image(channels);
  if (GetParam() == 3) x = ops::transpose(g, x, {0, 1, 3, 2});
  const ops::Window window = GetParam() % 2 == 0 ? any_window(one_of({3, 7}), between(1, 2)) : any_window();
  const int64_t groups = one_of({1, 1, channels});
  check_exactly(any_ending(conv(x, groups * between(2, 40), window, groups)));
}
INSTANTIATE_TEST_SUITE_P(Seeded, FirstByteLayers, testing::Range(0, 8));

using ByteWinograd = Bytes;
TEST_P(ByteWinograd, MatchesTheReference) {
  check_exactly(
      any_ending(conv(any_image(between(32, 45)), one_of({between(1, 40), between(65, 80)}), any_window(3, 1))));
}
INSTANTIATE_TEST_SUITE_P(Seeded, ByteWinograd, testing::Range(0, 7));

using ByteWindows = Bytes;
TEST_P(ByteWindows, MatchTheReference) {
  const int64_t channels = one_of({between(1, 15), between(16, 64), between(65, 140)});
  Value* x = any_image(channels);
  const ops::Window window = GetParam() % 9 < 4 ? any_window(one_of({3, 3, 5}), between(1, 2)) : any_window();
  if (GetParam() < 9)
    EXPECT_THAT(check_exactly(any_ending(conv(x, channels, window, channels))), HasSubstr("depthwise"));
  else
    EXPECT_THAT(check_exactly(stored_channels_last(ops::pool(g, x, window, {}))), HasSubstr("maximum"));
}
INSTANTIATE_TEST_SUITE_P(Seeded, ByteWindows, testing::Range(0, 14));

using ByteProducts = Bytes;
TEST_P(ByteProducts, MatchTheReference) {
  const int64_t depth = one_of({between(1, 9), between(10, 200), 4 * between(100, 300)});
  const int64_t columns = between(1, 210);
  const bool transposed = between(0, 1) == 0;
  Value* a = g.input({3, GetParam() % 3 == 1 ? free_size({"S", 0, 5, 9}) : between(1, 25), depth}, input_type());
  if (GetParam() >= 5) a = ops::transpose(g, a, {1, 0, 2});
  Value* b = g.add_constant(codes(DType::Int8, transposed ? Dims{columns, depth} : Dims{depth, columns}));
  EXPECT_THAT(check_exactly(any_ending(ops::eight_bit_matmul(g, a, b, transposed))), HasSubstr("int8"));
}
INSTANTIATE_TEST_SUITE_P(Seeded, ByteProducts, testing::Range(0, 9));

using ZeroPoints = Bytes;
TEST_P(ZeroPoints, PadWithoutAStepOfTheirOwn) {
  const int kind = GetParam() / 2;
  const int64_t channels = kind == 0 ? 3 : between(32, 70);
  Value* x = kind == 0 ? g.input(any_image_shape(channels), input_type()) : pooled_image(channels);
  const ops::Window window = kind == 1 || kind == 3 ? square(3, 1, 1) : any_window(one_of({3, 5}));
  Value* sums = kind < 3 ? conv_padded_with_any_code(x, between(1, 30), window)
                         : conv_padded_with_any_code(x, channels, window, channels);
  EXPECT_THAT(check_exactly(stored_channels_last(sums)), testing::Not(HasSubstr("blocks")));
}
INSTANTIATE_TEST_SUITE_P(Seeded, ZeroPoints, testing::Range(0, 10));

using AveragePools = Bytes;
TEST_P(AveragePools, DequantiseAsTheyRead) {
  Value* x = dequantized(pooled_image(between(1, 140)), GetParam() * 10);
  EXPECT_EQ(check(stored_channels_last(ops::pool(g, x, any_window(), {ops::Pooling::Kind::Average}))),
            "maximum, average");
}
INSTANTIATE_TEST_SUITE_P(Seeded, AveragePools, testing::Range(0, 4));

using GlobalPools = Bytes;
TEST_P(GlobalPools, WeighChannelsAsSqueezeAndExcitationDoes) {
  Value* x = dequantized(pooled_image(between(17, 140)), GetParam() * 10);
  g.output(ops::reduce(g, dequantized(x->producer->inputs[0], -7), ops::Reduction::Mean, {2, 3}));
  Value* weights = dequantized(g.input({1, x->shape()[1], 1, 1}, any_type()), 3);
  check(stored_channels_last(g.multiply(x, weights)));
}
INSTANTIATE_TEST_SUITE_P(Seeded, GlobalPools, testing::Range(0, 4));

using RunTimeScales = Bytes;
TEST_P(RunTimeScales, CorrectSumsAsIntegers) {
  const int64_t columns = between(10, 150);
  Value* sums = ops::eight_bit_matmul(g, g.input({between(2, 30), 50}, input_type()),
                                      g.add_constant(codes(DType::Int8, {50, columns})));
  const auto corrected = [](const Expr& sum, const Expr& zero, const Expr& total) {
    return sum + cast(DType::Int32, zero) * (cast(DType::Int32, total) * 9 - 100);
  };
  sums = ops::map(g, corrected, sums, g.input({}, DType::UInt8), g.input({columns}, DType::Int8));
  if (GetParam() >= 2) sums = ops::map(g, std::minus(), sums, g.input(sums->shape(), DType::Int32));
  const auto scale = [](const Expr& sum, const Expr& step, const Expr& own) { return real(sum) * (step * own); };
  g.output(ops::map(g, scale, sums, g.input({}), g.weights({columns})));
  if (GetParam() == 3) g.output(ops::map(g, [](const Expr& sum) { return max(sum * 40000, -5); }, sums));
  EXPECT_THAT(check(g, 0), HasSubstr("int8"));
}
INSTANTIATE_TEST_SUITE_P(Seeded, RunTimeScales, testing::Range(0, 4));

using ByteMaps = Bytes;
TEST_P(ByteMaps, MatchTheReference) {
  const Shape shape{between(1, 60), one_of({between(2, 15), between(16, 300)})};
  const auto any_codes = [&] { return dequantized(g.input(shape, any_type()), between(-50, 50)); };
  const auto squared = [](const Expr& a) { return a * a * 0.02 - 90; };
  g.output(any_codes());
  g.output(quantized(g.add(any_codes(), any_codes()), input_type(), 5));
  g.output(quantized(g.multiply(g.input(shape), g.weights({shape[1].value()}, 200)), input_type(), -3));
  Value* curved = quantized(ops::map(g, squared, any_codes()), input_type());
  check_exactly(ops::concat(g, {curved, quantized(any_codes(), input_type(), 20)}, 1));
}
INSTANTIATE_TEST_SUITE_P(Seeded, ByteMaps, testing::Range(0, 6));

using ByteNetworks = Bytes;
TEST_P(ByteNetworks, StoreNothingButBytes) {
  const auto layer = [&](Value* x, int64_t channels, const ops::Window& window) {
    return quantized(scaled(conv(x, channels, window)), input_type());
  };
  Value* x = ops::pool(g, layer(any_image(3), 24, square(3, 1, 1)), square(3, 2, 1), {});
  Value* branch = scaled(conv(layer(x, 8, square(1)), 24, square(3, 1, 1)));
  x = quantized(g.relu(g.add(branch, dequantized(x))), input_type());
  x = layer(ops::concat(g, {layer(x, 20, square(1)), ops::pool(g, x, square(3, 1, 1), {})}, 1), 9, square(1));
  check_exactly(stored_channels_last(x));
  const Plan plan = plan_for(sets.front(), g);
  EXPECT_EQ(plan.steps.size(), 7);
  for (const Step& step : plan.steps) EXPECT_EQ(step.outputs[0].dtype, input_type());
}
INSTANTIATE_TEST_SUITE_P(Seeded, ByteNetworks, testing::Range(0, 2));

using Conversions = Bytes;
TEST_P(Conversions, SaturateAndTurnNanToZero) {
  const std::vector<double> values{NAN,  INFINITY, -INFINITY, 1e20,   -1e20, 3e9, -3e9, 0.5, 1.5,
                                   -2.5, 127.5,    255.5,     -128.5, 300,   -0., 7,    -99};
  const int64_t count = std::ssize(values);
  Value* x = g.input({count, 1});
  Value* copies = ops::matmul(g, x, g.add_constant(floats({1, 70}, std::vector<double>(70, 1))));
  for (Value* reals : {copies, ops::reshape(g, x, {count})})
    g.output(quantized(reals, input_type(), GetParam() < 2 ? 0 : GetParam() == 2 ? 9 : -9));
  const Tensors inputs{floats({count, 1}, values)};
  for (const cpu::InstructionSet& set : sets)
    EXPECT_TRUE(are_close(run(plan_for(set, g), inputs), ops::evaluate(g, inputs), 0)) << set.name;
}
INSTANTIATE_TEST_SUITE_P(Seeded, Conversions, testing::Range(0, 4));

/// Pairs of such products exceed 16 bits, and their sums leave no bits for Winograd's larger tile to lose.
class LargestProducts : public Bytes {
  Tensors inputs_for(const Graph& graph, const Bindings& sizes) override {
    const Dims shape = evaluate(graph.inputs()[0]->shape(), sizes);
    return {tensor_of_integers(input_type(), shape, Dims(element_count(shape), is_signed(input_type()) ? -128 : 255))};
  }
};
TEST_P(LargestProducts, NeitherSaturateNorOverflow) {
  const int64_t channels = GetParam() < 2 ? 114 : 240;
  Dims weights(2 * channels * 9, -128);
  std::fill_n(weights.begin(), channels * 9, 127);
  Value* filters = g.add_constant(tensor_of_integers(DType::Int8, {2, channels, 3, 3}, weights));
  check_exactly(
      ops::eight_bit_conv(g, channels_last_input({1, channels, 24, 24}, input_type()), filters, square(3, 1, 1), 1));
}
INSTANTIATE_TEST_SUITE_P(Seeded, LargestProducts, testing::Range(0, 4));

}  // namespace
}  // namespace eaves
