// A library's step within a plan's graph. It needs a GPU and cuBLASLt.
#include <gtest/gtest.h>

#include "backends/cuda/toolkit.h"
#include "cuda/sketch.h"
#include "ops/evaluator.h"
#include "runtime/execution.h"

namespace eaves {
namespace {

TEST(Library, FollowsBuffersThatMove) {
  if (const auto problem = cuda::why_unavailable()) GTEST_SKIP() << *problem;
  const std::shared_ptr<Device> device = cuda::open_device();
  if (cuda::library_of(*device, cuda::kCublasLt) == nullptr) GTEST_SKIP() << "cuBLASLt is not installed";

  // In true float32 the library wins by far where the depth is long and the result small.
  constexpr int64_t kRows = 32, kDepth = 8192, kColumns = 64;
  Sketch sketch;
  Value* result = sketch.dense(sketch.input({kRows, kDepth}), kColumns);
  const auto plan = std::make_shared<const Plan>(sketch.plan(
      result, cuda::backend_for(device), {.precision = Precision::Fp32, .effort = 1, .use_libraries = true}));
  ASSERT_EQ(plan->steps.at(0).tactic, cuda::kCublasLt);
  EXPECT_FALSE(cuda::missing_library(*plan, device.get()));
  EXPECT_TRUE(cuda::missing_library(*plan, nullptr));

  Execution execution(std::make_shared<LoadedPlan>(plan, Devices{device}));
  const Memory memory = device->allocate(8 << 20);
  for (const int64_t offset : {0, 2 << 20, (4 << 20) + 16, 0}) {
    Sketch other;
    other.random.seed(sketch.random());
    const Tensor input = other.normal({kRows, kDepth}, 1)->constant.value();
    Tensor actual(DType::Float32, {kRows, kColumns});
    std::byte* const from = memory.get() + offset;
    std::byte* const to = from + input.byte_size();
    device->fill(memory.get(), 0xff, 8 << 20, nullptr);
    device->copy(from, input.data(), 4 * kRows * kDepth, nullptr);
    execution.enqueue(std::array{from}, std::array{to}, {}, nullptr);
    device->copy(actual.mutable_data(), to, 4 * kRows * kColumns, nullptr);
    device->synchronize(nullptr);

    const Tensor expected = ops::evaluate(sketch.graph, std::vector{input}, {}).at(0);
    for (int64_t i = 0; i < kRows * kColumns; ++i)
      ASSERT_NEAR(actual.data<float>()[i], expected.data<float>()[i], 1e-4) << "at offset " << offset;
  }
}

}  // namespace
}  // namespace eaves
