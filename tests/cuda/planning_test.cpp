// What is fused, and that each family of kernels compiles. None of it needs a GPU.
#include <gmock/gmock.h>

#include "backends/cuda/cache_hints.h"
#include "backends/cuda/kernel_files.h"
#include "backends/cuda/launch.h"
#include "backends/cuda/toolkit.h"
#include "cuda/sketch.h"
#include "eaves/error.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "ops/selection.h"
#include "plan/pricing.h"

namespace eaves {
namespace {

using testing::ElementsAre;

class Planning : public testing::Test, protected Sketch {
 protected:
  void SetUp() override {
    try {
      cuda::backend_for_target("sm_90")->compiler_fingerprint();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  std::vector<std::string> tactics(Value* result, Precision precision = Precision::Fp16, const char* target = "sm_90") {
    plan_ = plan(result, cuda::backend_for_target(target), {.precision = precision});
    std::vector<std::string> names;
    for (const Step& step : plan_.steps) names.push_back(step.tactic);
    return names;
  }

  Value* stem(int64_t channels, int64_t side = 56) {
    return relu(conv(input({1, 3, side, side}), channels, square_window(3)));
  }

  Plan plan_;
};

TEST_F(Planning, AClassifierTakesAtMostOneLaunchALayer) {
  Value* x = ops::pool(graph, stem(64), square_window(3, 2), {});
  x = relu_of_sum(conv(relu(conv(x, 64, square_window(3), 64)), 64, square_window(1)), x);
  x = ops::reshape(graph, ops::reduce(graph, x, ops::Reduction::Mean, {2}), {1, 64 * 28});
  EXPECT_THAT(tactics(dense(x, 1000)), ElementsAre("thin input pool", "separable", "reduce", "matrix-vector"));
  EXPECT_FALSE(plan_.checked);
}

TEST_F(Planning, BranchesRunSideBySideAndConcatenateInPlace) {
  Value* x = stem(32);
  Value* both = ops::concat(graph, {relu(conv(x, 32, square_window(3))), relu(conv(x, 64, square_window(1)))}, 1);
  ASSERT_THAT(tactics(conv(both, 32, square_window(3, 2)), Precision::Tf32),
              ElementsAre("thin input", "wgmma", "wgmma", "wgmma"));
  EXPECT_THAT(plan_.steps[1].after, ElementsAre(0));
  EXPECT_THAT(plan_.steps[2].after, ElementsAre(0));
}

TEST_F(Planning, TheLongerBranchTakesTheResidualSum) {
  Value* x = stem(64);
  Value* shortcut = conv(x, 128, square_window(1));
  Value* main = conv(relu(conv(x, 64, square_window(3))), 128, square_window(1));
  ASSERT_EQ(tactics(relu_of_sum(shortcut, main), Precision::Tf32).size(), 4);
  EXPECT_THAT(plan_.steps[1].after, ElementsAre(0));
  EXPECT_THAT(plan_.steps[2].after, ElementsAre(0));
}

TEST_F(Planning, AChainOfMovementAndArithmeticIsOneKernel) {
  Value* x = ops::transpose(graph, relu(input({6, 40, 50})), {0, 2, 1});
  x = ops::pad(graph, x, {0, 1, 2}, {0, 2, 1}, ops::PadMode::Reflect, nullptr);
  EXPECT_THAT(tactics(relu_of_sum(x, input({43}))), ElementsAre("map"));
}

TEST_F(Planning, SoAreRollsAndReshapesWithViewsBetweenThem) {
  EXPECT_THAT(tactics(shifted_windows(relu(input({2, 28, 28, 96})), 7)), ElementsAre("map"));
}

TEST_F(Planning, TrueFloat32StaysOffTheTensorCores) {
  Value* x = relu(conv(input({1, 16, 200, 200}), 16, square_window(3)));
  EXPECT_THAT(tactics(conv(x, 1, square_window(3)), Precision::Fp32),
              ElementsAre("map", "tiled product", "thin output"));
}

TEST_F(Planning, OlderGpusUseTheirOwnTensorCores) {
  Value* x = conv(stem(64, 224), 128, square_window(3));
  EXPECT_THAT(tactics(x, Precision::Fp16, "sm_75"), ElementsAre("thin input", "mma layer"));
  EXPECT_LE(cuda::Launch::from(plan_.steps.back().parameters).shared_bytes, 64 << 10);
}

TEST_F(Planning, AmpereMultipliesInTf32) {
  Value* x = conv(stem(64, 224), 128, square_window(3, 2));
  EXPECT_EQ(tactics(x, Precision::Tf32, "rtx3090").back(), "mma layer");
}

TEST_F(Planning, AGpuPosesOnlyAsAnOlderOne) {
  const cuda::Gpu posing = cuda::Gpu::described("h100").posing_as(cuda::Gpu::described("sm_75"));
  EXPECT_EQ(posing.info().architecture, "sm_90 as sm_75");
  EXPECT_EQ(posing.shared_bytes, 64 << 10);
  EXPECT_FALSE(posing.has_wgmma() || posing.has_dependent_launch() || posing.has_async_copies());
  EXPECT_NO_THROW(cuda::compile_kernel("static_assert(__CUDA_ARCH__ == 750, \"\");", posing));
  EXPECT_THROW(cuda::Gpu::described("t4").posing_as(cuda::Gpu::described("a100")), Error);
}

TEST_F(Planning, MaskedAttentionIsOneKernelThroughItsReshapes) {
  EXPECT_THAT(tactics(attention({2, 12, 128, 64}, 197, 64, true), Precision::Tf32), ElementsAre("attention"));
}

TEST_F(Planning, AttentionMayZeroWholeRowsButNotSingleWeights) {
  const auto attend = [&](const auto& filter) {
    const Shape heads{2, 32, 16};
    Value* weights = ops::softmax(graph, ops::matmul(graph, input(heads), input(heads), nullptr, true), 2);
    return ops::matmul(graph, ops::map(graph, filter, weights), input(heads));
  };
  graph.add_output("rows", attend([](const Expr& w) { return select(equal(w, w), w, 0); }));
  Value* single = attend([](const Expr& w) { return select(less(w, 0.01), 0, w); });
  EXPECT_THAT(tactics(single, Precision::Tf32), ElementsAre("attention", testing::_, "normalize", testing::_));
}

TEST_F(Planning, AttentionWhoseWeightsAreReadElsewhereStaysApart) {
  Value* result = attention({2, 12, 128, 64}, 128, 64, false);
  graph.add_output("weights", result->producer->inputs[0]);
  EXPECT_THAT(tactics(result, Precision::Tf32), ElementsAre("mma product", "normalize", "mma product"));
}

TEST_F(Planning, LayersThatShareAnInputShareALaunch) {
  Value* x = stem(64, 14);
  graph.add_output("other", relu(conv(x, 24, square_window(3))));
  EXPECT_THAT(tactics(conv(x, 90, square_window(3))), ElementsAre("thin input", "wgmma siblings"));
}

TEST_F(Planning, APoolOfPairsJoinsItsConvolution) {
  Value* x = relu(conv(stem(64, 224), 64, square_window(3)));
  EXPECT_THAT(tactics(ops::pool(graph, x, {{2, 2}, {2, 2}, {1, 1}, {0, 0}, {0, 0}}, {})),
              ElementsAre("thin input", "wgmma pool"));
}

TEST_F(Planning, ABottleneckRunsOnIntoTheNext) {
  Value* wide = stem(256, 300);
  Value* x = relu(conv(relu(conv(wide, 64, square_window(1))), 64, square_window(3)));
  wide = relu_of_sum(conv(x, 256, square_window(1)), wide);
  x = relu(conv(relu(conv(wide, 64, square_window(1))), 256, square_window(3)));
  EXPECT_THAT(tactics(relu_of_sum(x, wide)), ElementsAre("thin input", "wgmma", "wgmma chain", "wgmma"));
  EXPECT_EQ(plan_.steps[2].outputs.size(), 2);
}

TEST_F(Planning, AnInvertedResidualIsOneKernelFromTuringOn) {
  Value* x = ops::pool(graph, stem(24), square_window(3, 2), {});
  Value* y = relu(conv(relu(conv(x, 144, square_window(1))), 144, square_window(3), 144));
  EXPECT_EQ(tactics(relu_of_sum(conv(y, 24, square_window(1)), x), Precision::Fp16, "sm_75").back(), "separable");
  EXPECT_EQ(plan_.steps.end()[-2].tactic, "thin input pool");
}

TEST_F(Planning, AQuantisedBottleneckKeepsItsFusionsAndItsEightBits) {
  codes = DType::Int8;
  Value* wide = ops::pool(graph, stem(256, 600), square_window(3, 2), {});
  Value* x = relu(conv(relu(conv(wide, 64, square_window(1))), 64, square_window(3)));
  wide = relu_of_sum(conv(x, 256, square_window(1)), wide);
  x = relu(conv(relu(conv(wide, 64, square_window(1))), 256, square_window(3)));
  EXPECT_THAT(tactics(conv(relu_of_sum(x, wide), 64, square_window(3, 2))),
              ElementsAre("thin input pool", "wgmma", "wgmma chain", "wgmma", "wgmma"));
  for (const Step& step : std::span(plan_.steps).first(4))
    EXPECT_THAT(step.outputs, testing::Each(testing::Field(&View::dtype, DType::UInt8))) << step.tactic;
}

TEST_F(Planning, CodesArePooledAndConcatenatedByTheLayersThatMakeThem) {
  codes = DType::Float8E4M3FN;
  const auto pooled = [&](Value* x) { return ops::pool(graph, x, {{2, 2}, {2, 2}, {1, 1}, {0, 0}, {0, 0}}, {}); };
  Value* x = relu(conv(quantised(input({4, 64, 112, 112})), 64, square_window(3)));
  x = ops::concat(graph, {pooled(relu(conv(x, 64, square_window(3)))), relu(conv(x, 32, square_window(3, 2)))}, 1);
  EXPECT_THAT(tactics(conv(x, 32, square_window(3))),
              testing::UnorderedElementsAre("map", "wgmma", "wgmma pool", "wgmma", "wgmma"));
}

TEST_F(Planning, AnAveragePoolReadsCodes) {
  codes = DType::Int8;
  Value* x = ops::pool(graph, stem(64, 224), square_window(3), {ops::Pooling::Kind::Average});
  EXPECT_THAT(tactics(conv(x, 32, square_window(1))), ElementsAre("thin input", "window", "wgmma"));
}

TEST_F(Planning, ALayerNormGivesCodesToALayerAndFloatsToAResidualSum) {
  codes = DType::Int8;
  Value* x = layer_norm(dense(input({3000, 384}), 96), {1});
  EXPECT_THAT(tactics(ops::map(graph, std::plus(), dense(x, 96), x)), ElementsAre("map", "wgmma normalize", "wgmma"));
}

TEST_F(Planning, TuringMultipliesIntegersOnItsTensorCores) {
  codes = DType::Int8;
  Value* x = relu(conv(stem(64, 224), 128, square_window(3, 4)));
  x = dense(ops::reshape(graph, ops::reduce(graph, x, ops::Reduction::Mean, {2, 3}), {1, 128}), 1000);
  EXPECT_THAT(tactics(x, Precision::Fp16, "sm_75"),
              testing::IsSupersetOf({"thin input", "mma layer", "matrix-vector"}));
}

TEST_F(Planning, EightBitsPayOnlyWhereNoFasterKernelOfFloatsIsLost) {
  const auto gain_us = [](const Value* layer, Multiply multiply, const char* target = "sm_90") {
    return pricing_of(*cuda::backend_for_target(target)).gain_us(*layer->producer, multiply, {});
  };
  const Value* first = conv(input({32, 3, 56, 56}), 128, square_window(3));
  Value* wide = conv(input({32, 128, 56, 56}), 128, square_window(3));
  Value* expansion = conv(wide, 512, square_window(1));
  const Value* depthwise = conv(relu(expansion), 512, square_window(3), 512);
  EXPECT_GT(gain_us(wide, Multiply::Int8).value(), 10);
  EXPECT_GT(gain_us(wide, Multiply::Fp8, "sm_89").value(), 10);
  EXPECT_EQ(gain_us(wide, Multiply::Fp8, "sm_80"), std::nullopt);
  EXPECT_EQ(gain_us(wide, Multiply::Int8, "sm_62"), std::nullopt);
  for (const Value* layer : std::array<const Value*, 3>{first, expansion, depthwise})
    EXPECT_LT(gain_us(layer, Multiply::Int8).value(), 0);
}

TEST_F(Planning, LayersPrefetchTheWeightsOfThoseAfterThem) {
  tactics(dense(dense(dense(input({64, 1024}), 1024), 1024), 1024));
  cuda::Gpu gpu = cuda::Gpu::described("sm_90");
  EXPECT_EQ(cuda::plan_cache_hints(plan_.steps, gpu)[1].prefetches[0].bytes, 0) << "all of them stay in the cache";
  gpu.cache_bytes = 12 << 20;
  const cuda::Prefetch first = cuda::plan_cache_hints(plan_.steps, gpu)[0].prefetches[0];
  EXPECT_GE(first.bytes, 2 << 20);
  EXPECT_THAT(plan_.steps[1].inputs, testing::Contains(testing::Field(&View::buffer, first.buffer)));
}

TEST_F(Planning, TensorsBeyondTheCacheAreReadFromTheEndThatWasWrittenLast) {
  tactics(conv(conv(stem(64, 600), 64, square_window(3)), 64, square_window(3)));
  const auto goes = [](bool backwards) { return testing::Field(&cuda::CacheHints::backwards, backwards); };
  EXPECT_THAT(cuda::plan_cache_hints(plan_.steps, cuda::Gpu::described("sm_90")),
              ElementsAre(goes(false), goes(true), goes(false)));
}

TEST_F(Planning, ALayerNormIsOneKernel) {
  EXPECT_THAT(tactics(layer_norm(input({200, 768}), {1})), ElementsAre("normalize"));
}

TEST_F(Planning, TheStatisticsOfALargeImageTakeTwoStepsEachAndNothingIsStoredBetween) {
  EXPECT_THAT(tactics(layer_norm(input({1, 8, 256, 320}), {2, 3})),
              ElementsAre("reduce", "reduce", "reduce", "reduce", "map"));
  EXPECT_EQ(plan_.steps[0].outputs[0].dtype, DType::Float32);
}

TEST_F(Planning, ALayerNormJoinsTheLayerBeforeItAndLeavesTheResidual) {
  Value* x = ops::map(graph, std::plus(), dense(input({3000, 384}), 96), input({3000, 96}));
  graph.add_output("residual", x);
  EXPECT_EQ(tactics(layer_norm(x, {1}), Precision::Tf32).back(), "wgmma normalize");
  EXPECT_EQ(plan_.steps.back().outputs.size(), 2);
}

TEST_F(Planning, AThinLastLayerJoinsTheOneBeforeIt) {
  Value* x = relu(conv(stem(32, 128), 16, square_window(3)));
  EXPECT_THAT(tactics(conv(x, 1, square_window(3))), ElementsAre("thin input", "wgmma thin"));
}

TEST_F(Planning, IndependentLayersCanShareALaunchButOnlyATimingMakesThem) {
  graph.add_output("other", conv(input({1, 64, 10, 10}), 24, square_window(1)));
  const PlanOptions options{.check_every_candidate = true, .checked_tactic = "wgmma together"};
  const Plan planned =
      plan(conv(input({1, 32, 5, 5}), 40, square_window(3)), cuda::backend_for_target("sm_90"), options);
  EXPECT_EQ(std::ranges::count(planned.steps, "wgmma together", &Step::tactic), 0);
}

TEST_F(Planning, OrderedOperationsHaveKernelsOfTheirOwn) {
  Value* x = ops::cumulate(graph, gated_recurrence(50, 2, 600), Op::Add, 3);
  EXPECT_THAT(tactics(ops::scatter(graph, x, ops::top_k(graph, x, 3, 600, true), x, 3, std::nullopt)),
              ElementsAre("recurrence", "scan", "top k", "scatter"));
}

TEST_F(Planning, SuppressionStaysOnTheGpu) {
  Value* kept = ops::suppress_overlaps(graph, input({1, 5000, 4}), input({1, 3, 5000}), input({}, DType::Int64),
                                       input({}), input({}));
  EXPECT_THAT(tactics(kept, Precision::Fp32, "sm_75"), ElementsAre("suppress overlaps"));
}

TEST(Kernels, OpenAScopeSoThatTheyCanBeTraced) {
  for (const auto& [name, text] : cuda::kernel_files()) {
    if (std::string_view(name) == "custom.cuh") continue;  // It follows a user's source, which has no prelude.
    const std::string_view code = text;
    EXPECT_TRUE(code.find("__global__") == code.npos || code.find("const KernelScope ") != code.npos) << name;
  }
}

TEST_F(Planning, AFreeBatchIsAnArgumentOfTheSameKernels) {
  Value* x = relu(conv(input({free_size({"N", 1, 4, 8}), 3, 32, 32}), 32, square_window(3)));
  EXPECT_THAT(tactics(conv(x, 64, square_window(3))), ElementsAre("thin input", "wgmma"));
}

}  // namespace
}  // namespace eaves
