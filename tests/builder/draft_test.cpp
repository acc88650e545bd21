// What the builder settles before any tactic is asked: storage, precision and placement.
#include "builder/fixture.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "plan/lifetimes.h"

namespace eaves {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using Storage = Builder;

TEST_F(Storage, ConvertsAnInputOnceAndWritesConcatenationsInPlace) {
  Value* joined = ops::concat(g, {g.relu(g.conv(x, 4)), g.conv(g.conv(x, 8), 4)}, 1);
  const Plan plan = plan_for({g.conv(joined, 2)});
  ASSERT_EQ(steps_of(plan), "elementwise, conv elementwise, conv, conv, conv");
  EXPECT_THAT(plan.steps[2].after, ElementsAre(0));
  EXPECT_THAT(plan.steps[4].after, ElementsAre(1, 3));
  EXPECT_TRUE(plan.steps[4].inputs[0].conforms_to(Layout::channels_last(4, 16)));
}

TEST_F(Storage, WritesDetectionHeadsStraightIntoTheOutput) {
  const auto head = [&](int64_t stride) {
    Value* scores = ops::transpose(g, g.conv(x, 6, square(1, stride)), {0, 2, 3, 1});
    return ops::reshape(g, scores, {1, floor_div(product(scores->shape()), 3), 3});
  };
  EXPECT_EQ(steps_of(plan_for({ops::concat(g, {head(1), head(2)}, 1)})), "elementwise, conv, conv");
}

TEST_F(Storage, GathersMostlyCopiedPartsInOneStep) {
  EXPECT_EQ(steps_of(plan_for({ops::concat(g, {x, g.relu(x), x, x}, 1)})), "elementwise, concat");
}

TEST_F(Storage, KeepsChannelsLastAcrossAShuffle) {
  Value* pairs = ops::transpose(g, ops::reshape(g, g.conv(x, 8), {1, 2, 4, 6, 6}), {0, 2, 1, 3, 4});
  Value* shuffled = ops::reshape(g, pairs, x->shape());
  const auto half = [&](int64_t start) { return ops::slice(g, shuffled, {0, start, 0, 0}, Dims(4, 1), {1, 4, 6, 6}); };
  const Plan plan =
      plan_for({ops::reduce(g, ops::concat(g, {half(0), g.conv(half(4), 4)}, 1), ops::Reduction::Sum, {2})});
  EXPECT_TRUE(plan.steps.back().inputs[0].conforms_to(Layout::channels_last(4)));
}

TEST_F(Storage, LetsNoBroadcastOperandDecideALayout) {
  Value* mask = ops::reshape(g, g.input({3, 5}), {3, 1, 5});
  const Plan plan = plan_for({g.relu(g.add(g.input({3, 4, 5}), mask))});
  EXPECT_TRUE(plan.steps.at(0).outputs[0].is_dense());
}

TEST_F(Storage, ReadsThroughViews) {
  Value* half = ops::slice(g, g.conv(x, 8), {0, 4, 0, 0}, Dims(4, 1), {1, 4, 6, 6});
  EXPECT_EQ(steps_of(plan_for({g.conv(half, 2)})), "elementwise, conv, conv");
}

TEST_F(Storage, GivesEachOutputItsOwnBuffer) {
  Value* y = g.relu(x);
  EXPECT_EQ(plan_for({y, y, x, g.weights({2})}).steps.size(), 4);
}

TEST_F(Storage, ReusesTheArena) {
  Value* y = x;
  for (int block = 0; block < 6; ++block) y = g.add(y, g.conv(g.conv(y, 16), 8));
  const Plan plan = plan_for({y});
  EXPECT_LE(plan.arena_bytes[0], 1.2 * peak_live_bytes(plan, 0));
  EXPECT_LE(peak_live_bytes(plan, 0), (8 + 8 + 16 + 8) * 6 * 6 * sizeof(float));
}

class Fp16 : public Builder {
 protected:
  Fp16() { options.precision = Precision::Fp16; }
};

TEST_F(Fp16, NarrowsAllButInputsAndOutputs) {
  const Plan plan = plan_for({g.conv(g.relu(g.conv(x, 8)), 2)});
  EXPECT_EQ(widths_of(plan), "16 16 32");
  EXPECT_EQ(multiply_of(plan.steps[1]), Multiply::Fp16);

  for (const auto& [precision, multiply] :
       {std::pair{Precision::Auto, Multiply::Tf32}, {Precision::Fp32, Multiply::Exact}}) {
    options.precision = precision;
    const Plan wide = build(g);
    EXPECT_EQ(widths_of(wide), "32 32 32");
    EXPECT_EQ(multiply_of(wide.steps[1]), multiply);
  }
}

TEST_F(Fp16, KeepsSquaresAndTheirMeanWide) {
  Value* loud = g.multiply(g.conv(x, 8), g.add_constant(floats({}, {500})));
  Value* variance = ops::reduce(g, g.multiply(loud, loud), ops::Reduction::Mean, {1});
  Value* normalised = ops::map(g, [](Expr a, Expr v) { return a / unary(Op::Sqrt, v); }, loud, variance);
  EXPECT_EQ(widths_of(plan_for({g.conv(normalised, 2)})), "16 16 32 32 16 32");
}

TEST_F(Fp16, StoresANormalisedResidualOnce) {
  Value* normalised = ops::map(g, [](Expr a) { return a / unary(Op::Sqrt, a * a + 1); }, x);
  EXPECT_EQ(widths_of(plan_for({g.conv(g.add(normalised, g.conv(normalised, 8)), 2)})), "16 16 32");
}

TEST_F(Fp16, MultipliesHugeWeightsInTf32) {
  const Plan plan = plan_for({g.conv(ops::conv(g, x, g.weights({8, 8, 1, 1}, 1e6), nullptr, square(1), 1), 2)});
  EXPECT_EQ(widths_of(plan), "32 32 32");
  EXPECT_EQ(multiply_of(plan.steps[1]), Multiply::Tf32);
}

TEST_F(Fp16, KeepsWhatBecomesAnIndexWide) {
  fake->fused.clear();
  g.output(ops::map(g, [](Expr a) { return cast(DType::Int64, a); }, g.relu(g.conv(x, 8))));
  EXPECT_EQ(widths_of(build(g)), "16 32 32 64");
}

TEST_F(Fp16, KeepsTheArithmeticOfTheAnswerWide) {
  fake->fused.clear();
  EXPECT_EQ(widths_of(plan_for({g.relu(g.add(g.conv(x, 8), g.weights({6})))})), "16 16 32 32");
}

using Placement = Builder;

TEST_F(Placement, DecomposesOrElseRunsOnTheHostAndSaysSo) {
  fake->refused = {&ops::kPool};
  g.set_origin({std::make_shared<SourceNode>(SourceNode{"shrink", "MaxPool"})});
  Value* pooled = ops::pool(g, x, square(2), {});
  g.set_origin({});
  EXPECT_EQ(steps_of(plan_for({ops::softmax(g, pooled, 1)})),
            "transfer, pool, transfer, reduce, elementwise, reduce, elementwise");
  EXPECT_THAT(messages, ElementsAre(testing::ContainsRegex("no kernel for node 'shrink' .* 2 transfers of 1.9 KiB")));
}

TEST_F(Placement, PlansTheBodyOfALoop) {
  Sketch body;
  Value* trip = body.input({}, DType::Int64);
  body.output(ops::map(body, [](Expr i) { return less(i, 2); }, trip));
  body.output(body.relu(body.conv(body.input(x->shape()), 8)));
  Value* starts = ops::sizes(g, DType::Bool, {}, {Expr::boolean(true)});
  const Plan plan =
      plan_for({ops::loop(g, g.add_constant(integers({}, {99})), starts, {x}, {}, std::move(body))->output()});
  ASSERT_EQ(steps_of(plan), "loop");
  EXPECT_THAT(steps_of(plan.steps[0].regions[0]), HasSubstr("conv elementwise"));
}

TEST_F(Placement, InterpretsABranchThatFindsSizes) {
  const auto branch = [] {
    Sketch region;
    const Expr count = ops::read_count(region, region.input({}, DType::Int64));
    region.output(ops::reduce(region, ops::generate(region, {count + 2}, 3), ops::Reduction::Sum, {0}));
    return region;
  };
  const Plan plan =
      plan_for({ops::if_else(g, g.input({}, DType::Bool), {g.input({}, DType::Int64)}, branch(), branch())->output()});
  EXPECT_EQ(steps_of(plan), "transfer, transfer, if, transfer");
}

}  // namespace
}  // namespace eaves
