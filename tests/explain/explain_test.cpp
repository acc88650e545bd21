// The rules that need no device: floors, bounds, the sharing of time, and published limits.
#include <gmock/gmock.h>

#include "backends/cuda/limits.h"
#include "backends/cuda/toolkit.h"
#include "explain/floors.h"
#include "explain/sharing.h"

namespace eaves::explain {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

/// In a microsecond: 10 million operations in FP32 and ten times that in FP16, 4 MB from the cache and 1 MB from
/// memory.
const Limits kLimits{.processors = 100,
                     .fp32_flops_per_s = 1e13,
                     .fp16_flops_per_s = 1e14,
                     .memories = {{"cache", 10e6, 4e12}, {"memory", 0, 1e12}},
                     .launch_us = 1};

TEST(Floors, CountProductsAtTheRateOfTheirType) {
  EXPECT_DOUBLE_EQ(floor_of({.product_flops = 1e9, .precision = Precision::Fp16}, kLimits).us(), 10);
  EXPECT_DOUBLE_EQ(floor_of({.product_flops = 1e9, .precision = Precision::Fp32}, kLimits).us(), 100);
  EXPECT_DOUBLE_EQ(floor_of({.product_flops = 1e9, .precision = Precision::Tf32}, kLimits).us(), 100);
}

TEST(Floors, TakeDataFromTheFastestMemoryThatHoldsIt) {
  const Floor cached = floor_of({.activation_bytes = 8e6}, kLimits);
  EXPECT_DOUBLE_EQ(cached.us(), 2);
  EXPECT_EQ(cached.memory, "cache");
  const Floor spilled = floor_of({.activation_bytes = 50e6}, kLimits);
  EXPECT_DOUBLE_EQ(spilled.us(), 40);
  EXPECT_EQ(spilled.memory, "memory");
}

TEST(Floors, KnowThatOtherLayersEvictWeights) {
  EXPECT_DOUBLE_EQ(floor_of({.weight_bytes = 4e6, .rival_weight_bytes = 8e6}, kLimits).refetch_us, 1);
  EXPECT_DOUBLE_EQ(floor_of({.weight_bytes = 4e6, .rival_weight_bytes = 100e6}, kLimits).refetch_us, 3.6);
}

ExplainedStep kernel(double arithmetic_us, double memory_us, double time_us, int64_t tasks = 100) {
  return {.tasks = tasks,
          .runs = {{}},
          .arithmetic_us = arithmetic_us,
          .memory_us = memory_us,
          .floor_us = std::max(arithmetic_us, memory_us),
          .time_us = time_us};
}

TEST(Floors, OfAModelHaveALaunchForEachStepOfTheLongestChain) {
  std::vector steps(4, kernel(0.1, 0, 2));
  steps[1].after = steps[2].after = {0};
  steps[3].after = {1, 2};
  EXPECT_DOUBLE_EQ(floor_us_of(steps, kLimits), 3);
  steps[1].floor_us = steps[2].floor_us = 10;
  EXPECT_DOUBLE_EQ(floor_us_of(steps, kLimits), 20.2);
}

TEST(Bounds, FollowFromTimeFloorsAndTasks) {
  EXPECT_EQ(bound_of(kernel(80, 10, 100), 0, kLimits), Bound::Arithmetic);
  EXPECT_EQ(bound_of(kernel(10, 80, 100), 0, kLimits), Bound::Memory);
  EXPECT_EQ(bound_of(kernel(2, 1, 10), 8, kLimits), Bound::Memory);
  EXPECT_EQ(bound_of(kernel(0.1, 0.1, 2), 0, kLimits), Bound::Launches);
  EXPECT_EQ(bound_of(kernel(5, 4, 100, 8), 0, kLimits), Bound::Parallelism);
  EXPECT_EQ(bound_of(kernel(10, 20, 100, 5000), 0, kLimits), Bound::Memory);
}

auto are(const std::vector<double>& times) { return Pointwise(DoubleNear(1e-6), times); }

TEST(Sharing, GivesAGapToTheStepThatItDelays) {
  EXPECT_THAT(share_time(std::vector<Claim>{{{0, 0, 4}}, {{5, 5, 8}}, {{6, 8, 10}}}, 1), are({4, 4, 2}));
}

TEST(Sharing, SplitsAnOverlapByPressure) {
  EXPECT_THAT(share_time(std::vector<Claim>{{{0, 0, 10}, 2}, {{0, 0, 10}, 2}}, 1), are({5, 5}));
  EXPECT_THAT(share_time(std::vector<Claim>{{{0, 0, 100}, 48}, {{0, 0, 100}, 0}}, 1), are({98, 2}));
}

TEST(Sharing, LeavesALoopOnlyWhatItsStepsDoNotUse) {
  EXPECT_THAT(share_time(std::vector<Claim>{{{2, 2, 5}}, {{6, 6, 9}}, {{0, 0, 10}, 0, true}}, 1), are({3, 3, 4}));
}

TEST(Sharing, CreditsWorkThatAnEarlyStartDid) {
  EXPECT_THAT(share_time(std::vector<Claim>{{{0, 0, 10}, 1}, {{4, 10, 12}, 5}}, 1), are({7, 5}));
}

TEST(Sharing, DoesNotHideAFloorThatIsWrong) {
  EXPECT_THAT(share_time(std::vector<Claim>{{{0, 0, 10}, 1}, {{9, 10, 12}, 5}}, 1), are({9, 3}));
}

TEST(PublishedLimits, AreThoseOfTheDataSheets) {
  struct Sheet {
    const char* target;
    double fp32_teraflops, fp16_teraflops, gigabytes_per_s;
  };
  for (const Sheet& sheet : std::vector<Sheet>{{"t4", 8.1, 65, 320},
                                               {"k80", 4.37, 0, 240},
                                               {"a100", 19.5, 312, 2039},
                                               {"l4", 30.3, 121, 300},
                                               {"rtx4090", 82.6, 165, 1008},
                                               {"tx2", 0.665, 0, 59.7},
                                               {"xavier", 1.41, 11.3, 136.5},
                                               {"orin", 5.3, 42.5, 204.8}}) {
    SCOPED_TRACE(sheet.target);
    const Limits limits = cuda::published_limits(cuda::Gpu::described(sheet.target));
    EXPECT_FALSE(limits.is_measured);
    EXPECT_NEAR(limits.fp32_flops_per_s / 1e12, sheet.fp32_teraflops, 0.03 * sheet.fp32_teraflops);
    EXPECT_NEAR(limits.fp16_flops_per_s / 1e12, sheet.fp16_teraflops, 0.03 * sheet.fp16_teraflops);
    EXPECT_NEAR(limits.memories.back().bytes_per_s / 1e9, sheet.gigabytes_per_s, 0.03 * sheet.gigabytes_per_s);
  }
}

TEST(Probes, CompileForEachKindOfTensorCore) {
  for (const char* target : {"sm_75", "sm_80", "sm_90"}) {
    const cuda::Gpu gpu = cuda::Gpu::described(target);
    try {
      EXPECT_GT(cuda::compile_kernel(cuda::source_of_probes(gpu), gpu).byte_size(), 0U);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Resource) GTEST_SKIP() << error.what();
      throw;
    }
  }
}

}  // namespace
}  // namespace eaves::explain
