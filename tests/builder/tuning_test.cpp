#include <filesystem>
#include <fstream>

#include "base/expect_error.h"
#include "base/temporary_folder.h"
#include "builder/fixture.h"
#include "builder/selection/cover.h"
#include "eaves/scales.h"
#include "plan/account.h"

namespace eaves {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Flaw = FakeKernel::Flaw;

TEST(Cover, IsTheCheapestAndNotTheGreediest) {
  std::vector<builder::Tile> tiles{{{0, 1, 2}, 3}, {{3}, 5}, {{0, 2}, 3}, {{1, 3}, 3}};
  EXPECT_EQ(builder::cheapest_cover(4, tiles), (std::vector{2, 3}));
  tiles[3].cost = INFINITY;
  EXPECT_EQ(builder::cheapest_cover(4, tiles), (std::vector{0, 1}));
  tiles[1].cost = INFINITY;
  EXPECT_EQ(builder::cheapest_cover(4, tiles), std::nullopt);
}

using Tuning = Builder;

TEST_F(Tuning, FusesOnlyWhereThatIsFaster) {
  EXPECT_EQ(steps_of(plan_for({g.relu(g.conv(x, 8))})), "elementwise, conv elementwise");
  fake->fused = {{.name = "overrated", .estimated_us = 15, .actual_us = 50}};
  EXPECT_EQ(steps_of(build(g)), "elementwise, conv, elementwise");
}

TEST_F(Tuning, TrustsTheClockOverEstimatesGivenAnyEffort) {
  fake->single = {{"promising", 1, 9}, {"fast", 5, 2}};
  const Plan plan = plan_for({g.relu(x)});
  EXPECT_EQ(plan.steps[0].candidate, "fast");
  EXPECT_DOUBLE_EQ(plan.steps[0].time_us, 2);
  options.effort = 0;
  EXPECT_EQ(build(g).steps[0].candidate, "promising");
}

TEST_F(Tuning, DropsCandidatesThatAreWrongOrDoNotCompile) {
  fake->single = {{"wrong", 1, 1, Flaw::WrongCorner}, {"broken", 2, 2, Flaw::DoesNotCompile}, {"right"}};
  g.output(g.relu(x));
  for (const int effort : {0, 2}) {
    options.effort = effort;
    messages.clear();
    EXPECT_EQ(plan_for({}).steps[0].candidate, "right");
    EXPECT_THAT(messages, ElementsAre(HasSubstr("element [0, 7, 5, 5] of output 0"), HasSubstr("a syntax error")));
  }
  options.check_every_candidate = true;
  EXPECT_ERROR(build(g), Internal, "2 of 3 candidates failed");
}

TEST_F(Tuning, DropsACandidateThatDoesNotLaunch) {
  fake->single = {{"stuck", 1, 1, Flaw::DoesNotLaunch}, {"right"}};
  EXPECT_EQ(plan_for({g.relu(x)}).steps[0].candidate, "right");
  EXPECT_THAT(messages, ElementsAre(HasSubstr("too many threads")));
}

TEST_F(Tuning, ASmallWorkspaceGivesASlowerPlan) {
  fake->single = {{.name = "greedy", .estimated_us = 1, .actual_us = 1, .workspace_bytes = 1 << 20}, {"frugal"}};
  const Plan roomy = plan_for({g.conv(g.conv(x, 8), 8)});
  EXPECT_EQ(roomy.steps[1].candidate, "greedy");
  EXPECT_LT(roomy.arena_bytes[0], 2 << 20) << "steps take turns in one workspace";
  options.workspace_bytes = 0;
  const Plan tight = plan_for({});
  EXPECT_EQ(tight.steps[1].candidate, "frugal");
  EXPECT_LT(tight.arena_bytes[0], 1 << 20);
}

TEST_F(Tuning, ChoosesALibraryOnlyByTheClockAndWhereAllowed) {
  fake->foreign = {{.name = "library", .estimated_us = 1, .actual_us = 5}};
  EXPECT_EQ(plan_for({g.relu(x)}).steps[0].tactic, "single");
  options.use_libraries = true;
  const Plan timed = plan_for({});
  EXPECT_EQ(timed.steps[0].tactic, "foreign");
  fake->foreign[0].actual_us = 9.9;
  EXPECT_EQ(build(g).steps[0].tactic, "single");
  options.effort = 0;
  EXPECT_EQ(build(g).steps[0].tactic, "single");
  options.tactics_from = &timed;
  EXPECT_EQ(build(g).steps[0].tactic, "foreign");
}

TEST_F(Tuning, FallsBackFromAWrongFusionButNotFromNothing) {
  fake->fused[0].flaw = Flaw::WrongCorner;
  EXPECT_EQ(steps_of(plan_for({g.relu(g.conv(x, 8))})), "elementwise, conv, elementwise");
  fake->single[0].flaw = Flaw::WrongCorner;
  EXPECT_ERROR(build(g), Internal, "no kernel works");
}

TEST_F(Tuning, CachesKernelsAndTimings) {
  const TemporaryFolder folder;
  options.cache_folder = folder / "cache";
  fake->single = {{"slow", 1, 9}, {"fast", 5, 2}};
  plan_for({g.conv(g.conv(x, 8), 8)});
  const std::pair<int, int> cold{fake->compilations, fake->timings()};
  EXPECT_EQ(build(g).steps[1].candidate, "fast");
  EXPECT_EQ(std::pair(fake->compilations.load(), fake->timings()), cold);

  for (const auto& entry : std::filesystem::recursive_directory_iterator(options.cache_folder))
    if (entry.is_regular_file()) std::ofstream(entry.path()) << "damaged content";
  EXPECT_EQ(build(g).steps[1].candidate, "fast");
  EXPECT_GT(fake->compilations, cold.first);
  EXPECT_GT(fake->timings(), cold.second);
}

TEST_F(Tuning, PrefersTheRightRivalThatIsFastestWithinTheNetwork) {
  const TemporaryFolder folder;
  options.cache_folder = folder / "cache";
  fake->pose_as_gpu();
  fake->single = {{"soloist", 5, 10, Flaw::None, 5}, {"wrong", 5, 11, Flaw::WrongCorner}, {"steady", 5, 12}};
  g.output(g.conv(g.conv(x, 8), 8));
  EXPECT_EQ(build(g).steps[1].candidate, "steady");
  EXPECT_THAT(messages, testing::Contains(HasSubstr("dropped single 'wrong'")));

  build(g);  // Without the wrong one, the rivals are others.
  const int timings = fake->timings();
  EXPECT_EQ(build(g).steps[1].candidate, "steady");
  EXPECT_EQ(fake->timings(), timings);
  options.effort = 1;
  EXPECT_EQ(build(g).steps[1].candidate, "soloist");
}

TEST_F(Tuning, SurvivesACacheThatCannotBeWritten) {
  const TemporaryFolder folder;
  options.cache_folder = folder.write("file", "");
  plan_for({g.conv(x, 8)});
  EXPECT_THAT(messages, ElementsAre(HasSubstr("cannot be written")));
}

TEST_F(Tuning, RepeatsAnotherPlansChoicesOrFails) {
  fake->single = {{"a", 5, 9}, {"b", 5, 2}};
  const Plan first = plan_for({g.relu(x)});
  fake->single[0].actual_us = 1;
  options.tactics_from = &first;
  EXPECT_EQ(build(g).steps[0].candidate, "b");
  g.output(g.conv(x, 2));
  EXPECT_ERROR(build(g), BadInput, "--tactics-from");
}

TEST_F(Tuning, CanBeCancelled) {
  g.output(g.relu(x));
  const Reporter impatient(nullptr, [](const Progress& progress) { return progress.phase != "timing"; });
  EXPECT_ERROR(build_plan(g, backends, options, impatient), Cancelled, "");
}

/// The fake back end expects a layer to gain a microsecond from 8 bits, which is too little to be taken on trust.
class Race : public Builder {
 protected:
  Race() {
    g.set_origin({std::make_shared<SourceNode>(SourceNode{"layer", "Conv"})});
    g.output(g.conv(x, 8));
    options.precision = Precision::Int8;
    options.scales = std::make_shared<Scales>(Scales{.tensors = {{x->name, {-1, 1}}}});
  }

  bool takes_eight_bits() { return has_eight_bit_layers(build(g)); }
};

TEST_F(Race, KeepsEightBitsOnlyWhereTheyAreFaster) {
  fake->eight_bit = {{.name = "codes", .actual_us = 9}};
  EXPECT_TRUE(takes_eight_bits());
  EXPECT_THAT(messages, testing::IsEmpty());

  fake->eight_bit[0].actual_us = 11;
  const Plan wide = build(g);
  EXPECT_EQ(multiply_of(wide.steps.back()), Multiply::Fp16);
  EXPECT_THAT(messages, ElementsAre(HasSubstr("faster without 8 bits")));

  fake->eight_bit[0].actual_us = 9;
  options.tactics_from = &wide;
  EXPECT_FALSE(takes_eight_bits()) << "a plan that is repeated is not raced again";
}

TEST_F(Race, RunsWholeNetworksOnAGpu) {
  fake->pose_as_gpu();
  fake->eight_bit = {{.name = "codes", .actual_us = 5, .crowded_us = 4}};
  EXPECT_TRUE(takes_eight_bits());
  fake->eight_bit[0].crowded_us = 6;
  EXPECT_FALSE(takes_eight_bits());
}

TEST_F(Race, IsNotHeldWithoutEffortOrAgainstADemand) {
  fake->eight_bit = {{.name = "codes", .actual_us = 99}};
  options.effort = 0;
  EXPECT_TRUE(takes_eight_bits());
  options.effort = 2;
  options.layer_precisions = {{"layer", Precision::Int8}};
  EXPECT_TRUE(takes_eight_bits());
}

}  // namespace
}  // namespace eaves
