#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "backends/cuda/cuda_backend.h"

namespace eaves {

/// A test that runs on each device named by its parameter. Without a GPU, "cuda" is skipped, unless
/// $EAVES_TEST_DEVICE asks for it.
class OnEachDevice : public testing::TestWithParam<std::string> {
 public:
  static std::string name(const testing::TestParamInfo<std::string>& info) { return info.param; }

 protected:
  void SetUp() override {
    if (GetParam() != "cuda" || !cuda::why_unavailable()) return;
    const char* wanted = std::getenv("EAVES_TEST_DEVICE");
    ASSERT_FALSE(wanted != nullptr && std::string_view(wanted).starts_with("cuda")) << *cuda::why_unavailable();
    GTEST_SKIP() << "needs a GPU: " << *cuda::why_unavailable();
  }
};

}  // namespace eaves
