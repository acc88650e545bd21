// Every candidate of every tactic, against the reference at every element, with the bytes around the result poisoned.
#include <gtest/gtest.h>

#include "cuda/sketch.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace eaves {
namespace {

class Sweep : public testing::TestWithParam<int>, protected Sketch {
 protected:
  void SetUp() override {
    if (const auto problem = cuda::why_unavailable()) GTEST_SKIP() << *problem;
    std::seed_seq seed{GetParam()};
    random.seed(seed);
  }

  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random() % (high - low + 1)); }
  int64_t one_of(const Dims& choices) { return choices[between(0, std::ssize(choices) - 1)]; }

  ops::Window any_window(int64_t largest) {
    ops::Window window;
    const bool is_strided = between(0, 2) == 0;
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t size = window.size.emplace_back(between(1, largest));
      window.strides.push_back(is_strided ? between(1, 3) : 1);
      window.dilations.push_back(one_of({1, 1, 1, 2, 3}));
      window.pads_before.emplace_back(between(0, size - 1));
      window.pads_after.emplace_back(between(0, size - 1));
    }
    return window;
  }

  /// Every fourth case has a free batch.
  Expr any_batch(int64_t largest) {
    const int64_t batch = between(1, largest);
    return GetParam() % 4 == 1 ? free_size({"N", 1, batch, 33}) : batch;
  }

  Value* any_image(int64_t channels, const ops::Window& window) {
    const auto side = [&](int axis) { return (window.size[axis] - 1) * window.dilations[axis] + between(1, 24); };
    return input({any_batch(one_of({2, 9, 33})), channels, side(0), side(1)});
  }

  /// Has the result stored channels last, and in FP16 where that is the precision.
  Value* then_pooled(Value* x) { return ops::pool(graph, x, {{1, 1}, {1, 2}, {1, 1}, {0, 0}, {0, 0}}, {}); }

  Value* any_ending(Value* x) {
    switch (between(0, 3)) {
      case 0: return x;
      case 1: return ops::transpose(graph, x, {0, 2, 3, 1});
      case 2: return then_pooled(x);
      default: return then_pooled(relu_of_sum(x, input(x->shape())));
    }
  }

  void check(Value* result) {
    constexpr std::array kPrecisions = {Precision::Fp16, Precision::Fp16, Precision::Tf32};
    SCOPED_TRACE(to_string(graph));
    const PlanOptions options{.precision = kPrecisions.at(GetParam() % 3), .check_every_candidate = true};
    EXPECT_NO_THROW(plan(result, cuda::backend_for(cuda::open_device()), options));
  }
};

using Convolutions = Sweep;
TEST_P(Convolutions, MatchTheReference) {
  const ops::Window window = any_window(GetParam() % 5 == 0 ? 1 : 5);
  const int64_t groups = one_of({1, 1, 1, 2, 3, 8});
  Value* x = any_image(groups * between(1, 150 / groups), window);
  check(any_ending(conv(x, groups * one_of({between(1, 150 / groups), 8 * between(1, 20 / groups)}), window, groups)));
}
INSTANTIATE_TEST_SUITE_P(Seeded, Convolutions, testing::Range(0, 24));

/// More tiles than a GPU has processors, so that blocks persist and pair up.
using LargeConvolutions = Sweep;
TEST_P(LargeConvolutions, MatchTheReference) {
  Value* x = input({any_batch(3), between(40, 140), between(110, 130), between(130, 150)});
  Value* y = conv(x, one_of({136, 250, 256}), square_window(GetParam() % 2 == 0 ? 3 : 1));
  check(then_pooled(GetParam() == 1 ? relu_of_sum(y, input(y->shape())) : y));
}
INSTANTIATE_TEST_SUITE_P(Seeded, LargeConvolutions, testing::Range(0, 3));

using ThinConvolutions = Sweep;
TEST_P(ThinConvolutions, MatchTheReference) {
  const ops::Window window = any_window(7);
  const bool thin_input = GetParam() % 2 == 0;
  Value* x = any_image(thin_input ? between(1, 4) : between(5, 40), window);
  check(any_ending(conv(x, thin_input ? between(5, 100) : between(1, 4), window)));
}
INSTANTIATE_TEST_SUITE_P(Seeded, ThinConvolutions, testing::Range(0, 6));

using Windows = Sweep;
TEST_P(Windows, MatchTheReference) {
  const ops::Window window = any_window(5);
  const int64_t channels = one_of({between(5, 40), 8 * between(1, 9)});
  Value* x = any_image(channels, window);
  switch (GetParam() % 4) {
    case 0: return check(ops::pool(graph, x, window, {ops::Pooling::Kind::Max}));
    case 2: return check(ops::pool(graph, x, window, {ops::Pooling::Kind::Average}));
    default: return check(any_ending(conv(x, channels * one_of({1, 1, 2}), window, channels)));
  }
}
INSTANTIATE_TEST_SUITE_P(Seeded, Windows, testing::Range(0, 10));

using Products = Sweep;
TEST_P(Products, MatchTheReference) {
  const int64_t depth = between(1, 2100);
  switch (GetParam() % 4) {
    case 0: return check(dense(input({between(1, 4), depth}), between(1, 300), GetParam() < 4));
    case 1: return check(dense(input({any_batch(3), between(1, 70), depth}), between(1, 300), GetParam() < 4));
    case 2: return check(conv(input({1, between(5, 70), 3, 2}), between(5, 200), square_window(3, 2)));
    default:
      return check(
          ops::matmul(graph, input({2, 3, between(1, 150), depth / 8}), input({3, depth / 8, between(1, 150)})));
  }
}
INSTANTIATE_TEST_SUITE_P(Seeded, Products, testing::Range(0, 8));

using Reductions = Sweep;
TEST_P(Reductions, MatchTheReference) {
  Value* x = input({any_batch(5), between(1, 300), 4 * between(1, 20)});
  const int64_t axis = between(1, 2);
  switch (GetParam() % 4) {
    case 0: return check(ops::softmax(graph, x, axis));
    case 1: return check(ops::reduce(graph, relu(x), ops::Reduction::Mean, {axis}));
    case 2: return check(ops::reduce(graph, x, ops::Reduction::Max, {0, axis}));
    default: return check(ops::arg_reduce(graph, x, ops::Reduction::Min, axis, false));
  }
}
INSTANTIATE_TEST_SUITE_P(Seeded, Reductions, testing::Range(0, 8));

using OtherConvolutions = Sweep;
TEST_P(OtherConvolutions, MatchTheReference) {
  switch (GetParam()) {
    case 0: return check(conv(input({3, 21, 77}), 35, {{5}, {2}, {2}, {3}, {1}}));
    case 1: return check(conv(input({2, 6, 7, 9, 8}), 10, {{3, 2, 3}, {1, 2, 1}, {1, 1, 2}, {1, 0, 2}, {0, 1, 2}}, 2));
    default:
      return check(
          ops::conv_transpose(graph, input({2, 12, 7, 9}), input({12, 5, 3, 3}), nullptr, square_window(3, 2), 2));
  }
}
INSTANTIATE_TEST_SUITE_P(Seeded, OtherConvolutions, testing::Range(0, 3));

}  // namespace
}  // namespace eaves
