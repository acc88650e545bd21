// What docs/cpu.md promises: fusion, the accuracy of functions, and what becomes of unusual numbers.
#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>

#include "base/elements.h"
#include "base/expect_error.h"
#include "cpu/fixture.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "plan/pricing.h"

namespace eaves {
namespace {

using Fusion = CpuTest;

TEST_F(Fusion, MakesOneStepOfASoftmaxAndWhatFeedsIt) {
  Value* scores = g.add(g.input({4, 20, 50}), g.input({1, 1, 50}));
  EXPECT_EQ(check(ops::softmax(g, scores, 2)), "whole rows");
}

TEST_F(Fusion, MakesOneStepOfALayerNorm) {
  Value* x = g.input({2, 9, 100});
  Value* centred = ops::map(g, std::minus(), x, ops::reduce(g, x, ops::Reduction::Mean, {2}));
  Value* variance = ops::reduce(g, g.multiply(centred, centred), ops::Reduction::Mean, {2});
  Value* factor = ops::map(g, [](const Expr& v) { return 1 / unary(Op::Sqrt, v + 1e-5); }, variance);
  EXPECT_EQ(check(g.multiply(g.multiply(centred, factor), g.weights({100}))), "whole rows");
}

TEST_F(Fusion, GivesALayerItsResidualAndActivation) {
  Value* x = ops::transpose(g, g.input({1, 24, 24, 64}), {0, 3, 1, 2});
  Value* y = g.relu(g.add(g.conv(g.relu(g.conv(x, 64)), 64, square(1)), x));
  EXPECT_EQ(check(ops::transpose(g, y, {0, 2, 3, 1})), "winograd 4x4, direct");
}

TEST_F(Fusion, ReadsThroughConcatenationsAndResizes) {
  Value* joined = ops::concat(g, {g.input({2, 5, 1}), g.input({2, 5, 37}), g.input({2, 5, 900})}, 2);
  g.output(g.relu(g.add(joined, g.weights({938}))));
  const Expr place = Expr::argument(0, DType::Int64);
  const Expr between = cast(DType::Float32, place) * 0.3;
  check(ops::resize(g, g.input({3, 7, 9}), {ops::Resizing::Filter::Linear, {3, 22, 31}, {place, between, between}}));
}

TEST_F(Fusion, AttentionGivesZerosWhereNoKeyIsAllowed) {
  const auto hide = [](const Expr& score, const Expr& mask) {
    return select(less(mask, 0), Expr::real(DType::Float32, -INFINITY), score);
  };
  const auto repair = [](const Expr& weight) {
    return select(!equal(weight, weight), Expr::real(DType::Float32, 0), weight);
  };
  Value* scores = ops::map(g, hide, ops::matmul(g, g.input({3, 20, 8}), g.input({3, 8, 30})), g.input({3, 20, 1}));
  EXPECT_EQ(check(ops::matmul(g, ops::map(g, repair, ops::softmax(g, scores, 2)), g.input({3, 30, 8}))),
            "whole rows of scores");
}

TEST_F(Fusion, RunsASortBetweenItsKernels) {
  Value* best = ops::top_k(g, g.conv(g.input({1, 8, 6, 9}), 12), 1, 3, true);
  EXPECT_THAT(check(g.add(best, best)), testing::HasSubstr("top_k"));
  for (const Step& step : plan_for(cpu::instruction_set_named(""), g).steps) EXPECT_EQ(step.device, 0);
}

using Numbers = CpuTest;

TEST_F(Numbers, FunctionsKeepTheirStatedErrors) {
  std::vector<double> points{0, 1, -1, 1e-40, NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX};
  for (double x = 1e-30; x < 200; x *= x < 1e-3 ? 1.5 : 1.0005) points.insert(points.end(), {x, -x});
  for (double x = 200; x < 1e38; x *= 1.1) points.insert(points.end(), {x, -x});
  for (int quarter = 1; quarter < 6000; ++quarter) points.push_back(quarter * M_PI_2);
  const Tensor input = floats({std::ssize(points)}, points);
  points = reals_of(input);

  for (const auto& [op, bound] : {std::pair(Op::Exp, 2e-7),
                                  {Op::Sigmoid, 3e-7},
                                  {Op::Tanh, 4e-7},
                                  {Op::Erf, 5e-7},
                                  {Op::Expm1, 4e-7},
                                  {Op::Log, 4e-7},
                                  {Op::Log1p, 4e-7},
                                  {Op::Sin, 4e-7},
                                  {Op::Cos, 4e-7},
                                  {Op::Ceil, 0.}}) {
    Sketch graph;
    graph.output(
        ops::elementwise(graph, {graph.input({std::ssize(points)})}, unary(op, Expr::argument(0, DType::Float32))));
    for (const cpu::InstructionSet& set : sets) {
      const std::vector<double> results = reals_of(run(plan_for(set, graph), {input})[0]);
      for (size_t i = 0; i < points.size(); ++i) {
        const double exact = apply_real(op, points[i], 0);
        const bool is_same = std::isnan(exact) ? std::isnan(results[i]) : results[i] == round_to(DType::Float32, exact);
        ASSERT_TRUE(is_same || std::abs(results[i] - exact) <= bound * std::abs(exact) + FLT_MIN)
            << set.name << ": " << to_string(op) << " of " << points[i] << " is off by " << results[i] / exact - 1;
      }
    }
  }
}

TEST_F(Numbers, NanAndInfinityReachWhatTheyReachInTheReference) {
  Value* x = g.input({1, 20, 12, 12});
  for (Value* y :
       {g.relu(g.conv(x, 20, square(3, 2, 1))), g.relu(g.conv(x, 20, square(3, 1, 1), 20)),
        ops::pool(g, x, square(3, 2, 1), {}), ops::softmax(g, x, 3), ops::reduce(g, x, ops::Reduction::Min, {2})})
    g.output(y);
  Tensors inputs = random_inputs(g);
  for (const auto& [at, value] : {std::pair(0, NAN), {700, INFINITY}, {2879, -INFINITY}})
    inputs[0].mutable_data<float>()[at] = value;
  for (const cpu::InstructionSet& set : sets)
    EXPECT_TRUE(are_close(run(plan_for(set, g), inputs), ops::evaluate(g, inputs))) << set.name;
}

TEST_F(Numbers, AnExtremumsPositionHeedsTiesAndNans) {
  Value* x = g.input({21, 45});
  for (const int64_t axis : {0, 1})
    for (const bool last : {false, true})
      g.output(ops::arg_reduce(g, x, axis == 0 ? ops::Reduction::Max : ops::Reduction::Min, axis, last));
  Tensors inputs = random_inputs(g);
  const std::span values(inputs[0].mutable_data<float>(), inputs[0].element_count());
  for (float& value : values) value = std::round(value * 2);
  for (const size_t at : {50, 60, 140, 944}) values[at] = NAN;
  for (const cpu::InstructionSet& set : sets)
    EXPECT_TRUE(are_close(run(plan_for(set, g), inputs), ops::evaluate(g, inputs), 0)) << set.name;
}

TEST_F(Numbers, WinogradSpreadsNoNanOrInfinity) {
  Tensor weights = random_tensor(DType::Float32, {70, 16, 3, 3}, 1, 0.1);
  for (int64_t i = 0; i < weights.element_count(); i += 5) weights.mutable_data<float>()[i] = 0;
  Value* x = ops::conv(g, g.input({1, 16, 22, 23}), g.add_constant(weights), g.weights({70}), square(3, 1, 1), 1);
  g.output(g.relu(x));
  Tensors inputs = random_inputs(g);
  for (const auto& [at, value] :
       {std::pair(0, NAN), {100, INFINITY}, {606, -INFINITY}, {102, INFINITY}, {300, -INFINITY}, {8095, INFINITY}})
    inputs[0].mutable_data<float>()[at] = value;
  const Tensors expected = ops::evaluate(g, inputs);
  for (const cpu::InstructionSet& set : sets) {
    const Plan plan = plan_for(set, g);
    EXPECT_EQ(plan.steps.back().candidate, "winograd 4x4");
    EXPECT_TRUE(are_close(run(plan, inputs), expected)) << set.name;
  }
}

TEST_F(Numbers, WinogradLeavesInfiniteWeightsToTheDirectMethod) {
  Tensor weights = random_tensor(DType::Float32, {64, 16, 3, 3}, 1, 0.1);
  weights.mutable_data<float>()[4] = INFINITY;
  g.output(ops::conv(g, g.input({1, 16, 22, 23}), g.add_constant(weights), g.weights({64}), square(3), 1));
  options.check_every_candidate = false;
  const Tensors inputs = random_inputs(g);
  const Plan plan = plan_for(cpu::instruction_set_named(""), g);
  EXPECT_EQ(plan.steps.back().candidate, "direct");
  EXPECT_TRUE(are_close(run(plan, inputs), ops::evaluate(g, inputs)));
}

TEST_F(Numbers, OnlyArithmeticFlushesDenormals) {
  Value* x = g.input({2, 1});
  g.output(ops::matmul(g, x, g.add_constant(floats({1, 1}, {3}))));
  g.output(g.add(x, x));
  g.output(g.relu(x));
  for (const cpu::InstructionSet& set : sets) {
    const Tensors results = run(plan_for(set, g), {floats({2, 1}, {0x1p-140, 1})});
    EXPECT_EQ(reals_of(results[0]), std::vector<double>({0, 3}));
    EXPECT_EQ(reals_of(results[1]), std::vector<double>({0, 2}));
    EXPECT_EQ(reals_of(results[2]), std::vector<double>({0x1p-140, 1}));
  }
}

TEST_F(Numbers, HalvesAreMultipliedAsFloats) {
  const auto half = [&](const Dims& shape) { return g.add_constant(random_tensor(DType::Float16, shape, 1, 0.2)); };
  Value* x = g.relu(
      ops::conv(g, g.input({1, 10, 9, 9}, DType::Float16), half({12, 10, 3, 3}), half({12}), square(3, 1, 1), 1));
  check(ops::matmul(g, x, ops::pool(g, x, square(3, 1, 1), {})), 3e-3);
}

TEST_F(Numbers, EachOperationOnHalvesRoundsAsTheReferenceDoes) {
  std::vector<double> points{0, NAN, INFINITY, -INFINITY, 65504, 65519.99, 65520, FLT_MAX};
  for (double x = 1e-9; x < 1e6; x *= 1.003) points.insert(points.end(), {x, -x});
  for (int tie = 1; tie < 64; tie += 2)
    points.insert(points.end(), {tie * 0x1p-25, 1 + tie * 0x1p-11, 1 + tie * 0x1p-8});
  const Tensors inputs{floats({std::ssize(points)}, points)};
  Value* x = g.input({std::ssize(points)});
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    Value* half = ops::map(g, [&](const Expr& it) { return cast(dtype, it); }, x);
    g.output(half);
    g.output(ops::map(g, [](const Expr& it) { return cast(DType::Float32, max(it * it / (it + 0.3), -2.0)); }, half));
  }
  for (const cpu::InstructionSet& set : sets)
    EXPECT_TRUE(are_close(run(plan_for(set, g), inputs), ops::evaluate(g, inputs), 0)) << set.name;
}

using Prices = CpuTest;

TEST_F(Prices, FavourEightBitsWhereThereAreInstructionsForThem) {
  Value* x = g.input({1, 256, 14, 14});
  const Node& dense = *ops::conv(g, x, g.input({256, 256, 1, 1}), nullptr, square(1), 1)->producer;
  const Node& depthwise = *g.conv(x, 256, square(3, 1, 1), 256)->producer;
  const Node& of_activations = *ops::matmul(g, x, x)->producer;
  for (const cpu::InstructionSet& set : cpu::usable_instruction_sets()) {
    SCOPED_TRACE(set.name);
    const auto backend = cpu::backend_for(cpu::open_device(set));
    const Pricing& pricing = pricing_of(*backend);
    const auto gain_us = [&](const Node& layer) { return pricing.gain_us(layer, Multiply::Int8, {}); };
    if (set.kernels->dots->bytes.speed > 1) {
      EXPECT_GT(gain_us(dense), pricing.conversion_us(256 * 14 * 14));
      EXPECT_GT(gain_us(dense), gain_us(depthwise).value());
    }
    EXPECT_FALSE(gain_us(of_activations));
    EXPECT_FALSE(pricing.gain_us(dense, Multiply::Fp8, {}));
    EXPECT_FALSE(pricing.narrows_to(Multiply::Fp16));
    EXPECT_EQ(pricing.narrows_to(Multiply::Bf16), set.name.ends_with("bf16"));
  }
}

using Refusals = CpuTest;

TEST_F(Refusals, AnIndexOutOfRangeFailsTheRun) {
  g.output(ops::gather(g, g.weights({5, 30}), g.input({2}, DType::Int64), 0));
  const Plan plan = plan_for(cpu::instruction_set_named(""), g);
  const Tensors valid{integers({2}, {4, -5})};
  EXPECT_TRUE(are_close(run(plan, valid), ops::evaluate(g, valid), 0));
  EXPECT_ERROR(run(plan, {integers({2}, {0, int64_t{1} << 40})}), BadInput, "out of range");
}

TEST_F(Refusals, AnUnknownInstructionSetListsTheOthers) {
  EXPECT_ERROR(cpu::instruction_set_named("mmx"), Usage, std::string(cpu::usable_instruction_sets().back().name));
}

}  // namespace
}  // namespace eaves
