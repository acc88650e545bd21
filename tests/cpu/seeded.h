#pragma once

#include <random>

#include "cpu/fixture.h"

namespace eaves {

/// Draws odd shapes, which reach the edges of every kernel.
class SeededTest : public CpuTest, public testing::WithParamInterface<int> {
 protected:
  int64_t between(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random_); }
  int64_t one_of(const Dims& choices) { return choices[between(0, std::ssize(choices) - 1)]; }

  /// `filter` and `stride` are 0 for any.
  ops::Window any_window(int64_t filter = 0, int64_t stride = 0) {
    const auto each = [](const auto& draw) { return Dims{draw(), draw()}; };
    const Dims size = each([&] { return filter > 0 ? filter : between(1, 4); });
    const auto pads = [&] { return Shape{between(0, size[0] - 1), between(0, size[1] - 1)}; };
    return {size, each([&] { return stride > 0 ? stride : one_of({1, 1, 2, 3}); }),
            each([&] { return filter > 0 ? 1 : one_of({1, 1, 2}); }), pads(), pads()};
  }

  Shape any_image_shape(int64_t channels) {
    const Expr batch = GetParam() % 4 == 1 ? free_size({"N", 1, 2, 3}) : between(1, 2);
    const Expr width = GetParam() % 8 == 2 ? free_size({"W", 7, 9, 20}) : between(7, 22);
    return {batch, channels, between(7, 15), width};
  }

 private:
  std::mt19937_64 random_{static_cast<uint64_t>(GetParam())};
};

}  // namespace eaves
