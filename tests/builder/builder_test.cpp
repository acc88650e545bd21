#include "base/expect_error.h"
#include "builder/fixture.h"
#include "builder/trial_sizes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace eaves {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using Flaw = FakeKernel::Flaw;

TEST_F(Builder, RefusesSizesWithoutASoundRange) {
  g.output(g.relu(g.input({Expr::symbol("N")})));
  EXPECT_ERROR(build(g), Usage, "size 'N' is free");
  options.symbols = {{"N", 4, 2, 8}};
  EXPECT_ERROR(build(g), Usage, "must ascend");
}

TEST_F(Builder, WorksInPlaceOnTrustAndRefusesSizesThatBreakIt) {
  const Expr height = Expr::symbol("H");
  Value* image = g.input({1, 4, height, 2});
  Value* coarse = g.conv(image, 4, {{2, 1}, {2, 1}, {1, 1}, {0, 0}, {0, 0}});
  Value* fine = g.relu(ops::reshape(g, ops::concat(g, {coarse, coarse}, 3), {1, 4, coarse->shape()[2] * 2, 2}));
  g.output(g.conv(ops::concat(g, {g.conv(image, 4), fine}, 1), 2));
  options.symbols = {{"H", 1, 6, 9}};
  const Plan plan = build(g);
  EXPECT_THAT(steps_of(plan), testing::Not(HasSubstr("concat, conv")));
  EXPECT_TRUE(computes(plan, g, {{"H", 8}}));
  EXPECT_ERROR(run(plan, random_inputs(g, {{"H", 7}}), {{"H", 7}}), BadInput,
               "where H is 7, a node (concat) cannot take operands of shapes");
}

TEST_F(Builder, ChecksKernelsOnlyAtSizesThatFitThem) {
  Value* line = g.input({Expr::symbol("A")});
  g.output(ops::slice(g, line, {0}, {1}, g.input({Expr::symbol("B")})->shape()));
  options.symbols = {{"A", 2, 3, 8}, {"B", 1, 8, 8}};
  fake->single = {{"wrong", 1, 1, Flaw::WrongCorner}, {"right"}};
  const Plan plan = build(g);
  EXPECT_EQ(plan.steps.at(0).candidate, "right");
  EXPECT_TRUE(computes(plan, g, {{"A", 8}, {"B", 5}}));
}

TEST(TrialSizes, AreTheNearestThatTheModelTakes) {
  const auto is_multiple = [](const char* name, int64_t of) { return equal(floor_mod(Expr::symbol(name), of), 0); };
  const std::vector<SizeCondition> conditions{{is_multiple("H", 32) & is_multiple("W", 16)}, {is_multiple("D", 999)}};
  const std::vector<SizeSymbol> symbols{{"N", 0, 3, 4}, {"D", 2, 7, 9}, {"H", 1, 230, 512}, {"W", 100, 250, 255}};
  const builder::TrialSizes sizes = builder::TrialSizes::of(symbols, conditions);
  EXPECT_EQ(sizes.optimal, Bindings({{"N", 3}, {"D", 7}, {"H", 224}, {"W", 240}}));
  EXPECT_EQ(sizes.smallest, Bindings({{"N", 0}, {"D", 2}, {"H", 32}, {"W", 112}}));
}

TEST_F(Builder, ChecksKernelsThatRefuseMostRandomInputs) {
  g.output(ops::map(
      g, [](const Expr& axis) { return required(in_bounds(axis, 3), axis + 1); }, g.input({40}, DType::Int64)));
  fake->single = {{"wrong", 1, 1, Flaw::WrongCorner}, {"right"}};
  EXPECT_EQ(build(g).steps.at(0).candidate, "right");
}

TEST_F(Builder, RefusesAnImageSmallerThanItsWindows) {
  Value* image = g.input({1, 4, Expr::symbol("H"), 5});
  g.output(ops::reduce(g, g.conv(image, 4, square(5)), ops::Reduction::Sum, {2}));
  options.symbols = {{"H", 1, 6, 9}};
  const Plan plan = build(g);
  EXPECT_TRUE(computes(plan, g, {{"H", 5}}));
  EXPECT_ERROR(run(plan, random_inputs(g, {{"H", 2}}), {{"H", 2}}), BadInput, "would have the negative size");
}

TEST_F(Builder, PlansOfRandomGraphsServeTheirWholeRange) {
  for (uint64_t seed = 0; seed < 240; ++seed) {
    const Graph graph = random_graph(seed);
    const int64_t most = seed % 3 == 0 ? 1 : 3;
    options.symbols = {{"N", 1, most, most}};
    options.precision = seed % 2 == 0 ? Precision::Fp16 : Precision::Fp32;
    options.check_every_candidate = seed % 5 == 0;
    const Plan plan = build(graph);
    for (int64_t batch = 1; batch <= most; ++batch)
      ASSERT_TRUE(computes(plan, graph, {{"N", batch}})) << "seed " << seed << "\n" << to_string(graph);
    ASSERT_THAT(messages, IsEmpty()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace eaves
