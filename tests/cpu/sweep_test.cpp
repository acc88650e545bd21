// Seeded layers of floats.
#include <gmock/gmock.h>

#include "base/elements.h"
#include "cpu/seeded.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/recurrence.h"
#include "ops/reduce.h"
#include "ops/resize.h"

namespace eaves {
namespace {

class Sweep : public SeededTest {
 protected:
  Value* any_image(int64_t channels) { return g.input(any_image_shape(channels)); }

  /// Results that are stored channels first or last, and epilogues that are plain or not.
  Value* any_ending(Value* x) {
    const auto channels_last = [&](Value* y) { return ops::transpose(g, y, {0, 2, 3, 1}); };
    const auto swish = [](const Expr& a) { return a * unary(Op::Sigmoid, a); };
    const auto halved = [&](Value* y) { return ops::pool(g, y, {{1, 1}, {1, 2}, {1, 1}, {0, 0}, {0, 0}}, {}); };
    switch (between(0, 3)) {
      case 0: return x;
      case 1: return channels_last(relu6(x));
      case 2: return halved(ops::map(g, swish, x));
      default: return halved(g.relu(g.add(x, ops::pool(g, g.input(x->shape()), square(1), {}))));
    }
  }

  Value* relu6(Value* x) {
    return ops::map(g, [](const Expr& a) { return clamp(a, 0, 0.6); }, x);
  }
};

using Convolutions = Sweep;
TEST_P(Convolutions, MatchTheReference) {
  const int64_t groups = one_of({1, 1, 2, 3});
  Value* x = any_image(groups * one_of({between(1, 4), between(5, 70 / groups)}));
  check(
      any_ending(g.conv(x, groups * between(1, 80 / groups), GetParam() % 3 == 0 ? square(1) : any_window(), groups)));
}
INSTANTIATE_TEST_SUITE_P(Seeded, Convolutions, testing::Range(0, 16));

using FirstLayers = Sweep;
TEST_P(FirstLayers, ReadImagesInAnyLayout) {
  const int64_t channels = 1 + GetParam() % 4;
  Value* x = any_image(channels);
  if (GetParam() / 4 == 1) x = ops::transpose(g, x, {0, 1, 3, 2});
  if (GetParam() / 4 == 2) x = ops::transpose(g, g.input({2, 9, 14, channels}), {0, 3, 1, 2});
  const int64_t groups = one_of({1, 1, channels});
  const ops::Window window = GetParam() % 3 == 0 ? any_window(one_of({3, 7}), between(1, 2)) : any_window();
  check(any_ending(g.conv(x, groups * between(2, 40), window, groups)));
}
INSTANTIATE_TEST_SUITE_P(Seeded, FirstLayers, testing::Range(0, 12));

using Winograd = Sweep;
TEST_P(Winograd, MatchesTheReference) {
  check(
      any_ending(g.conv(any_image(between(16, 40)), one_of({1, between(2, 64), between(65, 140)}), any_window(3, 1))));
}
INSTANTIATE_TEST_SUITE_P(Seeded, Winograd, testing::Range(0, 10));

using Windows = Sweep;
TEST_P(Windows, MatchTheReference) {
  const int64_t channels = one_of({between(1, 8), between(16, 90), between(16, 90)});
  Value* x = any_image(channels);
  const ops::Window window = GetParam() < 6 ? any_window(3 + GetParam() / 2 * 2, 1 + GetParam() % 2) : any_window();
  const auto pooled = [&](const ops::Pooling& pooling) { return any_ending(ops::pool(g, x, window, pooling)); };
  switch (GetParam() < 6 ? 0 : GetParam() % 4) {
    case 0: check(any_ending(g.conv(x, channels, window, channels))); break;
    case 1: check(pooled({ops::Pooling::Kind::Max})); break;
    case 2: check(pooled({ops::Pooling::Kind::Average})); break;
    default: check(pooled({ops::Pooling::Kind::Average, window.pads_before, {0, window.pads_after[1]}}));
  }
}
INSTANTIATE_TEST_SUITE_P(Seeded, Windows, testing::Range(0, 18));

using ChannelMultipliers = Sweep;
TEST_P(ChannelMultipliers, RunAsWindows) {
  const int64_t channels = between(9, 40);
  Value* y = g.conv(any_image(channels), channels * one_of({2, 2, 3, 8}), any_window(), channels);
  EXPECT_THAT(check(any_ending(y)), testing::HasSubstr("depthwise"));
}
INSTANTIATE_TEST_SUITE_P(Seeded, ChannelMultipliers, testing::Range(0, 6));

using Chains = Sweep;
TEST_P(Chains, MatchTheReference) {
  const int64_t channels = between(9, 70);
  Value* x =
      g.input({GetParam() % 2 == 0 ? free_size({"N", 1, 2, 3}) : 1, between(2, 9), between(9, 16), between(50, 60)});
  x = g.conv(x, channels, GetParam() % 2 == 0 ? square(1) : square(3, 2, 1));
  if (GetParam() % 3 != 0) x = relu6(x);
  const ops::Window window = GetParam() < 2 ? any_window(3, 1 + GetParam()) : any_window();
  x = GetParam() % 4 == 3 ? ops::pool(g, x, window, {}) : g.relu(g.conv(x, channels, window, channels));
  EXPECT_THAT(check(any_ending(g.conv(x, between(1, 40), square(1)))), testing::HasSubstr(" + 1x1"));
}
INSTANTIATE_TEST_SUITE_P(Seeded, Chains, testing::Range(0, 6));

using InvertedResiduals = Sweep;
TEST_P(InvertedResiduals, MatchTheReference) {
  const int64_t wide = one_of({between(130, 190), between(390, 470)});
  const int64_t narrow = between(3, 21);
  Value* x = g.input({GetParam() % 3 == 0 ? free_size({"N", 1, 2, 2}) : 1, narrow, between(1, 13), between(3, 17)});
  const int64_t stride = 1 + GetParam() % 2;
  Value* y = relu6(g.conv(relu6(g.conv(x, wide, square(1))), wide,
                          square(GetParam() == 4 ? 5 : 3, stride, GetParam() == 4 ? 2 : 1), wide));
  y = g.conv(y, stride == 1 ? narrow : between(1, 210), square(1));
  check(any_ending(stride == 1 ? g.add(x, y) : y));
}
INSTANTIATE_TEST_SUITE_P(Seeded, InvertedResiduals, testing::Range(0, 6));

TEST_F(CpuTest, ChainsWrapAroundTheirRings) {
  Value* x = g.relu(g.conv(g.input({1, 2, 23, 150}), 130, square(1)));
  EXPECT_THAT(check(g.conv(g.conv(x, 130, square(3, 1, 1), 130), 3, square(1))),
              testing::HasSubstr("direct + depthwise + 1x1"));
}

using Products = Sweep;
TEST_P(Products, MatchTheReference) {
  const int64_t depth = one_of({between(1, 9), between(10, 200), between(800, 1400)});
  const int64_t columns = between(1, 210);
  const bool transposed = GetParam() % 2 == 0;
  Dims matrix = transposed ? Dims{columns, depth} : Dims{depth, columns};
  Value* a = g.input({2, 3, GetParam() % 3 == 1 ? free_size({"S", 0, 5, 9}) : between(1, 14), depth});
  if (GetParam() >= 8) a = ops::transpose(g, a, {1, 0, 2, 3});
  if (GetParam() % 4 >= 2) matrix.insert(matrix.begin(), a->shape()[1].value());
  Value* b = GetParam() % 4 >= 2 ? g.input(to_shape(matrix)) : g.weights(matrix);
  Value* product = ops::matmul(g, a, b, g.weights({columns}), transposed);
  check(GetParam() % 3 == 0 ? ops::transpose(g, product, {0, 2, 1, 3})
                            : g.relu(g.add(product, g.input(product->shape()))));
}
INSTANTIATE_TEST_SUITE_P(Seeded, Products, testing::Range(0, 12));

TEST_F(CpuTest, ABiasThatIsNotConstantMayHaveAnyStrideAndType) {
  const auto biased = [&](DType dtype, int64_t step) {
    Value* bias = ops::slice(g, g.input({20 * step}, dtype), {0}, {step}, {20});
    return ops::matmul(g, g.input({3, 8}, dtype), g.input({8, 20}, dtype), bias);
  };
  g.output(biased(DType::Float32, 2));
  check(biased(DType::Float16, 1), 3e-3);
}

using AnyConvolutions = Sweep;

TEST_P(AnyConvolutions, MatchTheReference) {
  const bool is_transposed = GetParam() % 3 == 2;
  const bool is_depthwise = GetParam() % 4 == 3;
  const int64_t rank = GetParam() < 6 ? 3 : between(1, 3);
  const int64_t groups = is_depthwise ? between(16, 80) : one_of({1, 1, 2, 3});
  const int64_t channels = is_depthwise ? 1 : one_of({1, 3, between(4, 20)});
  const int64_t columns = is_depthwise ? 1 : between(1, 90 / groups);

  Shape image{GetParam() % 5 == 1 ? free_size({"N", 1, 2, 2}) : 1, groups * channels};
  Dims filters = is_transposed ? Dims{groups * channels, columns} : Dims{groups * columns, channels};
  ops::Window window;
  for (int64_t axis = 0; axis < rank; ++axis) {
    filters.push_back(window.size.emplace_back(between(1, 3)));
    window.strides.push_back(one_of({1, 1, 2, 3}));
    window.dilations.push_back(is_transposed && axis == 0 ? 2 : one_of({1, 1, 2}));
    for (Shape* pads : {&window.pads_before, &window.pads_after}) pads->push_back(between(is_transposed ? -1 : 0, 2));
    image.push_back(GetParam() % 5 == 2 && axis == 0 ? free_size({"D", 5, 6, 7})
                                                     : between(5, is_transposed ? 5 : 24 / rank));
  }
  Value* weights = GetParam() < 6 ? g.weights(filters) : g.input(to_shape(filters));
  if (GetParam() >= 12) {
    std::swap(filters[0], filters[1]);
    Dims order = Layout::row_major(rank + 2).order;
    std::swap(order[0], order[1]);
    weights = ops::transpose(g, g.input(to_shape(filters)), order);
  }
  Value* bias = GetParam() % 2 == 0 ? g.weights({groups * columns}) : g.input({groups * columns});
  Value* y = (is_transposed ? ops::conv_transpose : ops::conv)(g, g.input(image), weights, bias, window, groups);
  if (GetParam() % 3 == 1) y = ops::transpose(g, relu6(y), Layout::channels_last(rank + 2).order);
  EXPECT_THAT(check(y), testing::HasSubstr("patches"));
}

INSTANTIATE_TEST_SUITE_P(Seeded, AnyConvolutions, testing::Range(0, 18));

using Recurrences = Sweep;

/// An LSTM with a peephole. The widest are shared out by units, and the others by rows.
TEST_P(Recurrences, MatchTheReference) {
  const DType dtype = GetParam() == 7 ? DType::Float16 : DType::Float32;
  const int64_t units = Dims{1, between(2, 15), between(16, 70), between(140, 160)}[GetParam() % 4];
  const Expr steps = GetParam() % 3 == 0 ? free_size({"T", 0, 3, 6}) : between(1, 6);
  const Expr batch = GetParam() % 3 == 1 ? free_size({"N", 1, 2, 3}) : one_of({1, 5, 14});
  const Dims matrices{4, units, units};
  Value* weights = GetParam() < 4 ? g.weights(matrices, 1 / std::sqrt(units)) : g.input(to_shape(matrices), dtype);
  Value* shares = g.input({steps, batch, 4 * units}, dtype);
  std::vector<Value*> inputs;
  for (int64_t gate = 0; gate < 4; ++gate)
    inputs.push_back(ops::slice(g, shares, {0, 0, gate * units}, {1, 1, 1}, {steps, batch, units}));
  inputs.push_back(g.input({1, 1, units}, dtype));
  inputs.push_back(g.input({steps, batch, 1}, DType::Bool));

  const auto cell = [&](const ops::Unit& unit) {
    const auto wide = [](const Expr& x) { return cast(DType::Float32, x); };
    const auto gate = [&](size_t i) { return wide(unit.inputs[i]) + wide(unit.sums[i]) * 0.3; };
    const Expr kept = unary(Op::Sigmoid, gate(2)) * wide(unit.states[1]);
    const Expr memory = kept + unary(Op::Sigmoid, gate(0)) * unary(Op::Tanh, gate(3));
    const Expr output = unary(Op::Sigmoid, gate(1) + wide(unit.inputs[4]) * memory) * unary(Op::Tanh, memory);
    const Expr runs = GetParam() % 2 == 0 ? Expr::boolean(true) : unit.inputs[5];
    return std::vector{select(runs, cast(dtype, output), unit.states[0]),
                       select(runs, cast(dtype, memory), unit.states[1])};
  };
  Value* history = ops::recurrence(g, steps, g.input({2, batch, units}, dtype), weights, inputs, cell);
  if (GetParam() >= 5) history = ops::transpose(g, history, {3, 1, 2, 0});
  EXPECT_EQ(check(history, dtype == DType::Float16 ? 3e-3 : 2e-5), "step by step");
}

INSTANTIATE_TEST_SUITE_P(Seeded, Recurrences, testing::Range(0, 9));

class Bfloats : public Sweep {
 protected:
  void SetUp() override {
    options.precision = Precision::Bf16;
    sets = cpu::usable_instruction_sets();
    std::erase_if(sets, [](const cpu::InstructionSet& set) { return set.kernels->dots->bfloats.multiply == nullptr; });
    if (sets.empty()) GTEST_SKIP() << "this processor does not multiply bfloat16";
  }

  static Tensor rounded(const Tensor& exact) {
    return floats(exact.shape(), reals_of(tensor_of_reals(DType::BFloat16, exact.shape(), reals_of(exact))));
  }

  /// With operands that lose nothing, the result is as close as float32's.
  Value* weights(const Dims& shape) { return g.add_constant(rounded(random_tensor(DType::Float32, shape, 1, 0.2))); }
  Tensors inputs_for(const Graph& graph, const Bindings& sizes) override {
    Tensors inputs = random_inputs(graph, sizes);
    std::ranges::transform(inputs, inputs.begin(), rounded);
    return inputs;
  }
};

using BfloatConvolutions = Bfloats;
TEST_P(BfloatConvolutions, MatchTheReference) {
  const int64_t groups = one_of({1, 1, 2});
  const int64_t channels = 2 * between(8, 25);
  const int64_t filters = groups * between(17, 70);
  const ops::Window window = GetParam() % 3 == 0 ? square(1) : any_window(between(2, 3), 2);
  Value* x = ops::conv(g, any_image(groups * channels), weights({filters, channels, window.size[0], window.size[1]}),
                       g.weights({filters}), window, groups);
  EXPECT_THAT(check(GetParam() % 2 == 0 ? x : ops::transpose(g, relu6(x), {0, 2, 3, 1})), testing::HasSubstr("bf16"));
}
INSTANTIATE_TEST_SUITE_P(Seeded, BfloatConvolutions, testing::Range(0, 6));

using BfloatProducts = Bfloats;
TEST_P(BfloatProducts, RoundToNearestAndKeepNans) {
  const int64_t depth = 2 * between(8, 300);
  const int64_t columns = between(1, 150);
  const bool transposed = GetParam() % 2 == 0;
  const Tensor b = random_tensor(DType::Float32, transposed ? Dims{columns, depth} : Dims{depth, columns}, 1, 0.1);
  Tensor a = random_tensor(DType::Float32, {between(3, 70), depth}, 2);
  a.mutable_data<float>()[depth - 1] = NAN;
  a.mutable_data<float>()[depth] = INFINITY;
  const auto product_with = [&](Sketch& graph, const Tensor& matrix) {
    graph.output(ops::matmul(graph, graph.input(to_shape(a.shape())), graph.add_constant(matrix), nullptr, transposed));
  };
  Sketch oracle;
  product_with(oracle, rounded(b));
  product_with(g, b);
  for (const cpu::InstructionSet& set : sets)
    EXPECT_TRUE(are_close(run(plan_for(set, g), {a}), ops::evaluate(oracle, Tensors{rounded(a)}))) << set.name;
}
INSTANTIATE_TEST_SUITE_P(Seeded, BfloatProducts, testing::Range(0, 4));

using Attentions = Sweep;
TEST_P(Attentions, MatchTheReference) {
  const int64_t heads = between(1, 3);
  const int64_t depth = between(3, 40);
  const Expr rows = GetParam() % 3 == 0 ? free_size({"S", 1, 9, 70}) : between(1, 110);
  const Expr columns = GetParam() == 0 ? rows : GetParam() == 1 ? free_size({"T", 1, 5, 33}) : between(2, 200);
  const auto by_head = [&](const Expr& length, int64_t width) {
    return ops::transpose(g, g.input({2, length, heads, width}), {0, 2, 1, 3});
  };
  Value* keys = GetParam() % 2 == 0 ? by_head(columns, depth) : g.input({2, 1, depth, columns});
  Value* scores = ops::matmul(g, by_head(rows, depth), keys, nullptr, GetParam() % 2 == 0);
  const auto masked = [](const Expr& score, const Expr& mask) {
    return select(less(mask, -0.5), score - 30, score * 0.3);
  };
  scores = ops::map(g, masked, scores, g.input({2, 1, GetParam() < 3 ? 1 : rows, columns}));
  Value* result = ops::matmul(g, ops::softmax(g, scores, 3), by_head(columns, between(1, 80)));
  EXPECT_EQ(check(GetParam() % 2 == 0 ? ops::transpose(g, result, {0, 2, 1, 3}) : g.relu(result)),
            "whole rows of scores");
}
INSTANTIATE_TEST_SUITE_P(Seeded, Attentions, testing::Range(0, 6));

using Reductions = Sweep;
TEST_P(Reductions, MatchTheReference) {
  Value* x =
      g.input({between(1, 3), between(2, 40), GetParam() % 3 == 0 ? free_size({"S", 1, 9, 70}) : between(2, 900)});
  const int64_t axis = 1 + GetParam() / 5 % 2;
  switch (GetParam() % 5) {
    case 0: check(ops::softmax(g, g.relu(x), axis, axis == 1)); break;
    case 1: check(ops::reduce(g, g.relu(x), ops::Reduction::Mean, {axis})); break;
    case 2: check(ops::reduce(g, x, ops::Reduction::Max, {0, axis})); break;
    case 3: check(ops::reduce(g, x, ops::Reduction::Sum, {0, 1, 2})); break;
    default: check(ops::arg_reduce(g, x, ops::Reduction::Min, axis, false));
  }
}
INSTANTIATE_TEST_SUITE_P(Seeded, Reductions, testing::Range(0, 10));

using LongRows = Sweep;
TEST_P(LongRows, AreReducedInPieces) {
  const std::array<Expr, 4> lengths{20480, 17389, 130 * 130, GetParam() == 3 ? free_size({"S", 1, 2500, 17000}) : 0};
  Value* x = g.input({GetParam() % 2 == 0 ? 1 : 3, lengths.at(GetParam() % 4)});
  using enum ops::Reduction;
  check(GetParam() < 4 ? ops::softmax(g, x, 1) : ops::reduce(g, g.relu(x), GetParam() < 6 ? Mean : Max, {1}));
}
INSTANTIATE_TEST_SUITE_P(Seeded, LongRows, testing::Range(0, 7));

using MergedAxes = Sweep;
TEST_P(MergedAxes, AreCopiedInTheirOrder) {
  const int64_t groups = between(1, 3);
  const Shape shape = any_image_shape(groups * between(2, 9));
  Value* planes = ops::transpose(g, g.input({shape[0], shape[2], shape[3], shape[1]}), {0, 3, 1, 2});
  check(g.relu(ops::reshape(g, planes, {shape[0], groups, floor_div(shape[1], groups) * shape[2] * shape[3]})));
}
INSTANTIATE_TEST_SUITE_P(Seeded, MergedAxes, testing::Range(0, 6));

using Enlargements = Sweep;
TEST_P(Enlargements, MatchTheReference) {
  Value* x = g.conv(any_image(between(2, 6)), between(1, 21));
  const Expr place = Expr::argument(0, DType::Int64);
  const Expr real = cast(DType::Float32, place);
  const auto filter = GetParam() % 3 == 0 ? ops::Resizing::Filter::Cubic : ops::Resizing::Filter::Linear;
  const Shape shape{x->shape()[0], x->shape()[1], x->shape()[2] * between(2, 4), between(3, 70)};
  Value* y = ops::resize(g, x, {filter, shape, {place, place, real * 0.3 - 0.4, real * 0.45}, -0.5, GetParam() < 4});
  check(GetParam() % 2 == 0 ? any_ending(y) : ops::softmax(g, y, 1));
}
INSTANTIATE_TEST_SUITE_P(Seeded, Enlargements, testing::Range(0, 9));

TEST_F(CpuTest, AConstantOperandMayLieInItsResultsOrder) {
  Value* x = g.add(g.conv(g.input({2, 9, 7, 11}), 20), g.weights({20, 7, 11}));
  check(g.conv(g.multiply(g.relu(x), g.weights({2, 20, 1, 11})), 5));
}

using Networks = Sweep;
TEST_P(Networks, MatchTheReference) {
  free_size({"N", 1, 2, 3});
  check(random_graph(GetParam()));
}
INSTANTIATE_TEST_SUITE_P(Seeded, Networks, testing::Range(0, 10));

}  // namespace
}  // namespace eaves
