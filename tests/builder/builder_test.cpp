#include "backends/reference/reference.h"
#include "base/elements.h"
#include "base/expect_error.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "builder/cover.h"
#include "builder/fake_backend.h"
#include "builder/stages.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/evaluator.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "ops/selection.h"
#include "plan/lifetimes.h"
#include "runtime/execution.h"
#include "support/graphs.h"

namespace eaves {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Flaw = FakeKernel::Flaw;

constexpr double kHalfTolerance = 1e-2;

class Builder : public testing::Test {
 protected:
  Plan build(const Graph& graph) { return build_plan(graph, backends, options, reporter); }

  /// Plans the graph with these outputs, and expects the plan to compute what the graph does.
  Plan plan_for(std::initializer_list<Value*> outputs) {
    for (Value* value : outputs) g.output(value);
    g.tidy();
    Plan plan = build(g);
    EXPECT_TRUE(computes(plan, g));
    return plan;
  }

  Tensors run(const Plan& plan, const Tensors& inputs, const Bindings& sizes) {
    Tensors outputs;
    std::vector<std::byte*> from, to;
    for (const Tensor& input : inputs) from.push_back(const_cast<std::byte*>(input.data()));
    for (const Plan::Port& port : plan.outputs) {
      Tensor& output = outputs.emplace_back(port.view.dtype, evaluate(port.view.shape, sizes));
      std::fill_n(to.emplace_back(output.mutable_data()), output.byte_size(), std::byte{0xff});
    }
    const Devices devices{backends[0]->device(), backends[1]->device()};
    Execution(std::make_shared<LoadedPlan>(std::make_shared<Plan>(plan), devices)).enqueue(from, to, sizes, nullptr);
    return outputs;
  }

  testing::AssertionResult computes(const Plan& plan, const Graph& graph, const Bindings& sizes = {}) {
    const Tensors inputs = random_inputs(graph, sizes);
    const double tolerance = options.precision == Precision::Fp16 ? kHalfTolerance : 1e-5;
    return are_close(run(plan, inputs, sizes), ops::evaluate(graph, inputs, sizes), tolerance);
  }

  /// What each step computes, with commas between.
  static std::string steps_of(const Plan& plan) {
    return join(plan.steps, ", ", [](const Step& step) { return step.graph ? outline(*step.graph) : step.tactic; });
  }

  /// The bits of each step's first output.
  static std::string widths_of(const Plan& plan) {
    return join(plan.steps, " ", [](const Step& step) { return text("{}", bit_width(step.outputs[0].dtype)); });
  }

  static Multiply multiply_of(const Step& step) { return Multiply(step.parameters.get<int64_t>("multiply")); }

  Sketch g;
  Value* x = g.input({1, 8, 6, 6});
  std::shared_ptr<FakeBackend> fake = std::make_shared<FakeBackend>();
  std::vector<std::shared_ptr<Backend>> backends{fake, reference_backend()};
  PlanOptions options;
  std::vector<std::string> messages;
  Reporter reporter{[this](LogLevel level, std::string_view message) {
    if (level != LogLevel::Debug) messages.emplace_back(message);
  }};
};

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

class Stages : public Builder {
 protected:
  /// Runs the graph stage by stage, as an engine does, and keeps the plans.
  testing::AssertionResult run_in_stages(const Tensor& request) {
    g.tidy();
    const std::vector<Stage> stages = split_into_stages(g);
    plans.resize(stages.size());
    const Tensors given{random_tensor(DType::Float32, {1, 8, 6, 6}, 1), request};
    std::map<std::string, Tensor> pool{{"in0", given[0]}, {"in1", request}};
    Bindings sizes;
    Tensors outputs;
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      if (plans[stage].empty() || !plans[stage].back().serves(sizes))
        plans[stage].push_back(plan_stage(stages, stage, sizes, backends, options, reporter));
      const Plan& plan = plans[stage].back().plan;
      Tensors inputs;
      for (const Plan::Port& port : plan.inputs) inputs.push_back(pool.at(port.name));
      outputs = run(plan, inputs, sizes);
      for (size_t i = 0; i < outputs.size(); ++i) pool[plan.outputs[i].name] = outputs[i];
      if (!stages[stage].sizes.empty()) stages[stage].bind(integers_of(outputs.back()), sizes);
    }
    outputs.resize(g.outputs().size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Dims shape = evaluate(g.outputs()[i].value->shape(), sizes);
      EXPECT_LE(element_count(shape), outputs[i].element_count());
      outputs[i] = Tensor::borrow(outputs[i].dtype(), shape, outputs[i].data()).clone();
    }
    return are_close(outputs, ops::evaluate(g, given));
  }

  /// The first rows of a matrix [48, 6]: as many as the request says, which is at most `bound`.
  Value* some_rows(int64_t bound) {
    const Expr count = ops::read_count(g, g.input({}, DType::Int64), bound);
    return ops::slice(g, ops::reshape(g, g.conv(x, 8), {48, 6}), {0, 0}, {1, 1}, {count, 6});
  }

  void expect_no_pause(std::initializer_list<int64_t> counts) {
    for (const int64_t count : counts) EXPECT_TRUE(run_in_stages(integers({}, {count}))) << count;
    ASSERT_EQ(plans.size(), 1);
    EXPECT_EQ(plans[0].size(), 1);
    EXPECT_THAT(messages, testing::Each(HasSubstr("has no kernel for")));
  }

  std::vector<std::vector<StagePlan>> plans;
};

TEST_F(Stages, ABoundedCountStaysOnTheDevice) {
  Value* rows = some_rows(9);
  const Expr count = rows->shape()[0];
  g.output(ops::matmul(g, rows, g.weights({6, 2})));
  g.output(ops::softmax(g, rows, 0));
  g.output(ops::reduce(g, rows, ops::Reduction::Mean, {0}));
  g.output(ops::matmul(g, rows, rows, nullptr, true));
  g.output(ops::transpose(g, ops::concat(g, {rows, g.weights({2, 6}), rows}, 0), {1, 0}));
  g.output(ops::slice(g, rows, {count - 1, 0}, {-1, 1}, {min(count, 2), 6}));
  g.output(ops::sizes(g, DType::Int64, {1}, {count * 2}));
  expect_no_pause({3, 0, 9, 1});
  EXPECT_THAT(steps_of(plans[0][0].plan), HasSubstr("matmul"));
  EXPECT_ERROR(run_in_stages(integers({}, {10})), BadInput, "not within 0 to 9");
}

TEST_F(Stages, ADetectorsTailNeedsNoPause) {
  Value* rows = some_rows(20);
  const Expr count = rows->shape()[0];
  const auto setting = [&](const Tensor& value) { return g.add_constant(value); };
  Value* boxes = ops::reshape(g, ops::slice(g, rows, {0, 0}, {1, 1}, {count, 4}), {1, count, 4});
  Value* scores = ops::reshape(g, ops::slice(g, rows, {0, 4}, {1, 1}, {count, 1}), {1, 1, count});
  Value* kept = ops::suppress_overlaps(g, boxes, scores, setting(integers({}, {7})), setting(floats({}, {0.1})),
                                       setting(floats({}, {NAN})));
  kept = ops::reshape(g, kept, {kept->shape()[2]});
  const ops::Selection found = ops::true_positions(g, ops::map(g, [](Expr box) { return less_equal(0, box); }, kept));
  const Expr survivors = ops::read_count(g, found.count, kept->shape()[0]);
  Value* chosen = ops::gather(g, rows, ops::slice(g, kept, {0}, {1}, {survivors}), 0);
  g.output(chosen);
  for (const bool largest : {false, true}) g.output(ops::top_k(g, chosen, 0, min(survivors, 3), largest));
  g.output(ops::cumulate(g, chosen, Op::Add, 0));
  expect_no_pause({20, 0, 2, 11});
}

TEST_F(Stages, ACountOnTheDeviceStillFailsTheRunWhereItMust) {
  Value* rows = some_rows(9);
  g.output(ops::gather(g, rows, g.add_constant(integers({1}, {2})), 0));
  g.output(ops::reshape(g, rows, {floor_div(rows->shape()[0], 2), 12}));
  expect_no_pause({4});
  EXPECT_ERROR(run_in_stages(integers({}, {2})), BadInput, "range");
  EXPECT_ERROR(run_in_stages(integers({}, {5})), BadInput, "(reshape) cannot take operands");
}

TEST_F(Stages, RandomGraphsTakeACountAsTheirBatch) {
  for (uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph body = random_graph(seed);
    g = Sketch();
    g.input({1, 8, 6, 6});
    const Expr count = ops::read_count(g, g.input({}, DType::Int64), 3);
    const Shape& shape = body.inputs()[0]->shape();
    Value* all =
        g.add(g.weights(evaluate(shape, {{"N", 3}})), ops::reduce(g, g.inputs()[0], ops::Reduction::Mean, {1, 2, 3}));
    Value* some = ops::slice(g, all, Shape(4), Dims(4, 1), substitute(shape, {{"N", count}}));
    for (Value* result : g.append(body.clone({{"N", count}}), some)) {
      g.output(ops::transpose(g, result, {1, 0, 2, 3}));
      g.output(ops::reduce(g, result, ops::Reduction::Sum, {0}));
    }
    plans.clear();
    expect_no_pause({2, 0, 3});
  }
}

TEST_F(Stages, WorkThatIsDearAtTheBoundWaitsForItsCount) {
  Value* rows = some_rows(48);
  g.output(ops::matmul(g, ops::matmul(g, rows, g.relu(g.weights({6, 400}))), g.weights({400, 400}, 0.05)));
  g.output(x);
  for (const int64_t count : {3, 0, 6}) EXPECT_TRUE(run_in_stages(integers({}, {count})));
  ASSERT_EQ(plans.size(), 2);
  EXPECT_THAT(steps_of(plans[0][0].plan), HasSubstr("conv"));
  ASSERT_EQ(plans[1].size(), 1);
  EXPECT_EQ(steps_of(plans[1][0].plan), "matmul, matmul, elementwise");
}

TEST_F(Stages, PlansGrowWithAnUnboundedCount) {
  g.output(ops::generate(g, {ops::read_count(g, g.input({}, DType::Int64))}, Expr::argument(0, DType::Int64)));
  for (const int64_t count : {5, 0, 256, 257, 1000}) EXPECT_TRUE(run_in_stages(integers({}, {count})));
  EXPECT_EQ(plans[1].size(), 2);
}

TEST_F(Stages, ACountIsPlannedExactlyIfItsRangeCannotBe) {
  g.output(ops::generate(g, {7 - ops::read_count(g, g.input({}, DType::Int64))}, 7));
  EXPECT_TRUE(run_in_stages(integers({}, {5})));
}

TEST_F(Stages, AShapeIsPlannedWhenFirstMet) {
  const Shape read = ops::read_integers(g, g.input({2}, DType::Int64));
  g.output(g.relu(ops::reshape(g, x, {read[0], select(less(read[1], 0), floor_div(288, read[0]), read[1])})));
  for (const Dims& shape : {Dims{2, 144}, Dims{2, 144}, Dims{9, -1}}) EXPECT_TRUE(run_in_stages(integers({2}, shape)));
  EXPECT_EQ(plans[1].size(), 2);
  EXPECT_ERROR(run_in_stages(integers({2}, {5, 5})), BadInput, "another number of elements");
}

TEST_F(Stages, FollowOneAnotherOnlyWhereSizesDo) {
  Value* request = g.input({}, DType::Int64);
  const Expr first = ops::read_count(g, request);
  Value* total = ops::reduce(g, ops::broadcast(g, request, {first}), ops::Reduction::Sum, {0});
  const Expr second = ops::read_count(g, total, first * 9);
  g.output(ops::generate(g, {second, ops::read_count(g, request)}, first));
  g.output(ops::generate(g, {2, ops::read_count(g, request, 5)}, 1));
  EXPECT_TRUE(run_in_stages(integers({}, {3})));
  EXPECT_EQ(plans.size(), 3);
}

}  // namespace
}  // namespace eaves
