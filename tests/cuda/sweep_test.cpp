// Every candidate of every tactic, against the reference at every element, with the bytes around the result poisoned.
// With EAVES_TEST_TARGET=sm_80 they are only compiled, for that GPU. EAVES_TEST_SAMPLE takes a few of a family.
// Cases named Int8, Fp8 or Bf16 have that precision, and the others FP16 or TF32.
#include <gtest/gtest.h>

#include "backends/cuda/limits.h"
#include "backends/cuda/toolkit.h"
#include "base/elements.h"
#include "base/math.h"
#include "cuda/sampling_backend.h"
#include "cuda/sketch.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "ops/selection.h"

namespace eaves {
namespace {

class Sweep : public testing::TestWithParam<int>, protected Sketch {
 protected:
  void SetUp() override {
    if (const char* target = std::getenv("EAVES_TEST_TARGET"))
      backend_ = cuda::backend_for_target(target);
    else if (const auto problem = cuda::why_unavailable())
      GTEST_SKIP() << *problem;
    else
      backend_ = cuda::backend_for(cuda::open_device());
    if (std::getenv("EAVES_TEST_SAMPLE") != nullptr) backend_ = std::make_shared<SamplingBackend>(backend_);
    std::seed_seq seed{GetParam()};
    random.seed(seed);
    if (multiply() == Multiply::Int8 || multiply() == Multiply::Fp8) codes = cuda::operand_type(multiply());
    if ((codes || multiply() == Multiply::Bf16) && !gpu().has_mma(multiply()))
      GTEST_SKIP() << "the GPU lacks this arithmetic";
  }

  static Multiply multiply() {
    const std::string_view name = testing::UnitTest::GetInstance()->current_test_suite()->name();
    if (name.starts_with("Int8")) return Multiply::Int8;
    if (name.starts_with("Fp8")) return Multiply::Fp8;
    if (name.starts_with("Bf16")) return Multiply::Bf16;
    return GetParam() % 3 == 2 ? Multiply::Tf32 : Multiply::Fp16;
  }

  static Precision precision() {
    return multiply() == Multiply::Tf32   ? Precision::Tf32
           : multiply() == Multiply::Bf16 ? Precision::Bf16
                                          : Precision::Fp16;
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

  /// Has the result stored channels last, and as narrow as the precision is.
  Value* then_pooled(Value* x) { return ops::pool(graph, quantised(x), {{1, 1}, {1, 2}, {1, 1}, {0, 0}, {0, 0}}, {}); }

  Value* any_ending(Value* x) {
    switch (between(0, 3)) {
      case 0: return x;
      case 1: return ops::transpose(graph, x, {0, 2, 3, 1});
      case 2: return then_pooled(x);
      default: return then_pooled(relu_of_sum(x, residual_for(x)));
    }
  }

  int architecture() const { return gpu().architecture; }

  cuda::Gpu gpu() const {
    return backend_->device() ? cuda::gpu_of(*backend_->device()) : cuda::Gpu::described(backend_->info().architecture);
  }
  void compile(const std::string& source) const { backend_->compile(source); }

  /// Whether the GPU has what the tactic needs: its library, or else tensor cores for this precision.
  bool can_use(std::string_view tactic) const {
    const std::shared_ptr<Device> device = backend_->device();
    if (is_library(tactic)) return device != nullptr && cuda::library_of(*device, tactic) != nullptr;
    return gpu().has_mma(multiply());
  }
  static bool is_library(std::string_view tactic) { return tactic == cuda::kCudnn || tactic == cuda::kCublasLt; }

  void check(Value* result, std::string_view tactic = "") {
    SCOPED_TRACE(to_string(graph));
    const PlanOptions options{.precision = precision(),
                              .check_every_candidate = true,
                              .checked_tactic = std::string(tactic),
                              .use_libraries = is_library(tactic)};
    if (!tactic.empty() && !can_use(tactic)) GTEST_SKIP() << tactic << " cannot be used here";
    EXPECT_NO_THROW(plan(result, backend_, options));
  }

 private:
  std::shared_ptr<Backend> backend_;
};

using Convolutions = Sweep;
TEST_P(Convolutions, MatchTheReference) {
  const ops::Window window = any_window(GetParam() % 5 == 0 ? 1 : 5);
  const int64_t groups = one_of({1, 1, 1, 2, 3, 8});
  Value* x = any_image(groups * between(1, 150 / groups), window);
  check(any_ending(conv(x, groups * one_of({between(1, 150 / groups), 8 * between(1, 20 / groups)}), window, groups)));
}
INSTANTIATE_TEST_SUITE_P(Seeded, Convolutions, testing::Range(0, 24));
INSTANTIATE_TEST_SUITE_P(Int8, Convolutions, testing::Values(1, 2, 3, 5, 7, 10));
INSTANTIATE_TEST_SUITE_P(Fp8, Convolutions, testing::Values(4));
INSTANTIATE_TEST_SUITE_P(Bf16, Convolutions, testing::Values(6));

/// More tiles than a GPU has processors, so that blocks persist and pair up.
using LargeConvolutions = Sweep;
TEST_P(LargeConvolutions, MatchTheReference) {
  Value* x = input({any_batch(3), between(40, 140), between(110, 130), between(130, 150)});
  Value* y = conv(x, one_of({136, 250, 256}), square_window(GetParam() % 2 == 0 ? 3 : 1));
  check(then_pooled(GetParam() == 1 ? relu_of_sum(y, residual_for(y)) : y));
}
INSTANTIATE_TEST_SUITE_P(Seeded, LargeConvolutions, testing::Range(0, 3));
INSTANTIATE_TEST_SUITE_P(Int8, LargeConvolutions, testing::Values(0, 1));

/// Models that other tools have quantised have them.
using ZeroPoints = Sweep;
TEST_P(ZeroPoints, MatchTheReference) {
  zero_point = 37;
  Value* x = relu(conv(input({2, 24, 11, 13}), 64, square_window(3)));
  check(then_pooled(relu(conv(x, 32, square_window(1)))), gpu().has_wgmma() ? "wgmma chain" : "mma layer");
}
INSTANTIATE_TEST_SUITE_P(Int8, ZeroPoints, testing::Values(0));

using ThinConvolutions = Sweep;
TEST_P(ThinConvolutions, MatchTheReference) {
  const ops::Window window = any_window(7);
  const bool thin_input = GetParam() % 2 == 0;
  Value* x = any_image(thin_input ? between(1, 4) : between(5, 40), window);
  check(any_ending(conv(x, thin_input ? between(5, 100) : between(1, 4), window)));
}
INSTANTIATE_TEST_SUITE_P(Seeded, ThinConvolutions, testing::Range(0, 6));
INSTANTIATE_TEST_SUITE_P(Int8, ThinConvolutions, testing::Values(0, 1));
INSTANTIATE_TEST_SUITE_P(Fp8, ThinConvolutions, testing::Values(2));
INSTANTIATE_TEST_SUITE_P(Bf16, ThinConvolutions, testing::Values(4));

using PooledStems = Sweep;
TEST_P(PooledStems, MatchTheReference) {
  if (architecture() < 80) GTEST_SKIP() << "it needs Ampere";
  Value* x = input({any_batch(5), between(1, 4), between(20, 90), between(20, 90)});
  x = relu(conv(x, one_of({between(5, 100), 64}), any_window(7)));
  const ops::Window window{
      {3, between(2, 3)}, {2, between(1, 2)}, {1, 1}, {between(0, 1), between(0, 1)}, {1, between(0, 1)}};
  check(conv(ops::pool(graph, x, window, {}), 8, square_window(1)), "thin input pool");
}
INSTANTIATE_TEST_SUITE_P(Seeded, PooledStems, testing::Values(0, 1, 3));
INSTANTIATE_TEST_SUITE_P(Int8, PooledStems, testing::Values(0, 1));
INSTANTIATE_TEST_SUITE_P(Fp8, PooledStems, testing::Values(3));
INSTANTIATE_TEST_SUITE_P(Bf16, PooledStems, testing::Values(4));

using Gates = Sweep;
TEST_P(Gates, MatchTheReference) {
  const auto gelu = [op = GetParam() < 3 ? Op::Erf : Op::Tanh](const Expr& a) { return a * (unary(op, a / 0.2) + 1); };
  check(dense(ops::map(graph, gelu, input({300, 64})), 8), "map");
}
INSTANTIATE_TEST_SUITE_P(Seeded, Gates, testing::Values(0, 2, 5));

using Rearrangements = Sweep;
TEST_P(Rearrangements, MatchTheReference) {
  const int64_t side = between(2, 7);
  Value* x = input({any_batch(3), side * between(1, 4), side * between(1, 4), one_of({between(1, 40), 32})});
  check(dense(shifted_windows(relu(x), side), 8), "map");
}
INSTANTIATE_TEST_SUITE_P(Seeded, Rearrangements, testing::Range(0, 3));

using Windows = Sweep;
TEST_P(Windows, MatchTheReference) {
  const ops::Window window = any_window(5);
  const int64_t channels = one_of({between(5, 40), 8 * between(1, 9)});
  Value* x = any_image(channels, window);
  switch (GetParam() % 4) {
    case 0: return check(ops::pool(graph, quantised(x), window, {ops::Pooling::Kind::Max}));
    case 2: return check(ops::pool(graph, quantised(x), window, {ops::Pooling::Kind::Average}));
    default: return check(any_ending(conv(x, channels * one_of({1, 1, 2}), window, channels)));
  }
}
INSTANTIATE_TEST_SUITE_P(Seeded, Windows, testing::Range(0, 10));
INSTANTIATE_TEST_SUITE_P(Int8, Windows, testing::Values(0, 1, 2));
INSTANTIATE_TEST_SUITE_P(Fp8, Windows, testing::Values(3));
INSTANTIATE_TEST_SUITE_P(Bf16, Windows, testing::Values(5));

using Products = Sweep;
TEST_P(Products, MatchTheReference) {
  const int64_t depth = between(1, 2100);
  switch (GetParam() % 4) {
    case 0: return check(dense(input({between(1, 4), depth}), between(1, 300), GetParam() < 4));
    case 1: return check(dense(input({any_batch(3), between(1, 70), depth}), between(1, 300), GetParam() < 4));
    case 2: return check(conv(input({1, between(5, 70), 3, 2}), between(5, 200), square_window(3, 2)));
    default: {
      // Sizes that vectors divide, or not; and a left factor that lies either way.
      const int64_t multiple = GetParam() < 8 ? 1 : 8;
      const auto size = [&] { return multiple * between(1, 200 / multiple); };
      const int64_t inner = size();
      Value* left = GetParam() % 8 == 3 ? input({2, 3, size(), inner})
                                        : ops::transpose(graph, input({2, 3, inner, size()}), {0, 1, 3, 2});
      return check(ops::matmul(graph, left, input({3, inner, size()})));
    }
  }
}
INSTANTIATE_TEST_SUITE_P(Seeded, Products, testing::Values(0, 1, 2, 3, 4, 5, 6, 7, 11, 15, 23));
INSTANTIATE_TEST_SUITE_P(Int8, Products, testing::Values(0, 1, 2));
INSTANTIATE_TEST_SUITE_P(Fp8, Products, testing::Values(4, 5));
INSTANTIATE_TEST_SUITE_P(Bf16, Products, testing::Values(11));

/// On Hopper, these run with EAVES_CUDA_ARCH=sm_80 or sm_75.
using MmaLayers = Sweep;
TEST_P(MmaLayers, MatchTheReference) {
  if (gpu().has_wgmma()) GTEST_SKIP() << "Hopper has wgmma";
  const auto ending = [&](Value* x) { return then_pooled(relu_of_sum(x, residual_for(x))); };
  switch (GetParam()) {
    case 0: return check(ending(conv(input({2, 64, 97, 101}), 128, square_window(3))), "mma layer");
    case 1: return check(relu(dense(input({any_batch(3), 19, 1003}), 70)), "mma layer");
    case 2: return check(ending(conv(input({3, 21, 40, 41}), 48, square_window(1))), "mma layer");
    default: {
      const ops::Window window = any_window(5);
      const int64_t groups = GetParam() % 4 == 3 ? 3 : 1;
      Value* x = any_image(groups * between(5, 150 / groups), window);
      return check(any_ending(conv(x, groups * between(5, 200 / groups), window, groups)), "mma layer");
    }
  }
}
INSTANTIATE_TEST_SUITE_P(Seeded, MmaLayers, testing::Range(0, 10));
INSTANTIATE_TEST_SUITE_P(Int8, MmaLayers, testing::Values(0, 1, 2, 3, 4));
INSTANTIATE_TEST_SUITE_P(Fp8, MmaLayers, testing::Values(2));
INSTANTIATE_TEST_SUITE_P(Bf16, MmaLayers, testing::Values(1));

using LibraryLayers = Sweep;
TEST_P(LibraryLayers, MatchTheReference) {
  const bool is_pointwise = GetParam() % 2 == 0;
  const ops::Window window = is_pointwise ? square_window(1) : square_window(3, one_of({1, 2}));
  Value* x = conv(input({2, 8 * between(1, 6), 13, 11}), 8 * between(1, 9), window);
  const Shape& shape = x->shape();
  if (GetParam() < 4) x = relu_of_sum(x, then_pooled(input({2, shape[1], shape[2], 2 * shape[3]})));
  check(then_pooled(x), is_pointwise ? cuda::kCublasLt : cuda::kCudnn);
}
INSTANTIATE_TEST_SUITE_P(Seeded, LibraryLayers, testing::Range(0, 6));

using Siblings = Sweep;
TEST_P(Siblings, MatchTheReference) {
  if (architecture() != 90) GTEST_SKIP() << "it needs Hopper";
  const ops::Window window = any_window(GetParam() % 2 == 0 ? 1 : 3);
  Value* x = any_image(between(5, 150), window);
  for (int64_t more = between(1, 3); more > 0; --more)
    graph.add_output("sibling" + std::to_string(more), then_pooled(relu(conv(x, 8 * between(1, 12), window))));
  check(any_ending(conv(x, one_of({between(1, 90), 64}), window)), "wgmma siblings");
}
INSTANTIATE_TEST_SUITE_P(Seeded, Siblings, testing::Range(0, 4));
INSTANTIATE_TEST_SUITE_P(Int8, Siblings, testing::Values(0, 1));
INSTANTIATE_TEST_SUITE_P(Fp8, Siblings, testing::Values(2));

using IndependentLayers = Sweep;
TEST_P(IndependentLayers, MatchTheReference) {
  if (architecture() != 90) GTEST_SKIP() << "it needs Hopper";
  const Expr batch = any_batch(3);
  const auto layer = [&] {
    Value* x = conv(input({batch, between(60, 300), between(13, 24), between(13, 24)}), between(5, 200), any_window(3));
    return between(0, 1) == 0 ? relu(x) : relu_of_sum(x, residual_for(x));
  };
  for (int64_t more = GetParam() == 3 ? 9 : between(1, 3); more > 0; --more)
    graph.add_output("other" + std::to_string(more), then_pooled(layer()));
  check(layer(), "wgmma together");
}
INSTANTIATE_TEST_SUITE_P(Seeded, IndependentLayers, testing::Range(0, 4));
INSTANTIATE_TEST_SUITE_P(Int8, IndependentLayers, testing::Values(0));

/// Case 3 has more tiles than a GPU has processors, and tiles that are a whole row, which blocks may pair up for.
using NormalizedLayers = Sweep;
TEST_P(NormalizedLayers, MatchTheReference) {
  if (architecture() != 90) GTEST_SKIP() << "it needs Hopper";
  const int64_t channels = std::array<int64_t, 6>{768, 96, 203, 192, 1000, 10}.at(GetParam());
  if (GetParam() == 5)
    return check(ops::softmax(graph, conv(input({2, 24, 19, 21}), 10, square_window(3)), 1), "wgmma normalize");
  Value* x = dense(GetParam() == 3 ? input({1, 9000, 128}) : input({any_batch(3), between(5, 200), between(40, 200)}),
                   channels);
  if (GetParam() == 4) return check(ops::softmax(graph, x, 2), "wgmma normalize");
  x = ops::map(graph, std::plus(), x, input(x->shape()));
  if (GetParam() % 2 == 1) graph.add_output("residual", x);
  x = GetParam() == 2 ? rms_norm(x) : layer_norm(x, {2});
  if (codes && GetParam() < 2) graph.add_output("normalised", x);
  check(dense(x, 8), "wgmma normalize");
}
INSTANTIATE_TEST_SUITE_P(Seeded, NormalizedLayers, testing::Range(0, 6));
INSTANTIATE_TEST_SUITE_P(Int8, NormalizedLayers, testing::Values(1, 2, 4));
INSTANTIATE_TEST_SUITE_P(Fp8, NormalizedLayers, testing::Values(0));

/// So has case 0 here.
using ThinEndings = Sweep;
TEST_P(ThinEndings, MatchTheReference) {
  if (architecture() != 90) GTEST_SKIP() << "it needs Hopper";
  const auto side = [&] { return GetParam() == 0 ? between(190, 210) : between(3, 40); };
  Value* x = input({any_batch(3), between(5, 70), side(), side()});
  x = relu(conv(x, GetParam() == 0 ? 16 : between(5, 100), square_window(GetParam() == 3 ? 1 : 3)));
  const ops::Window uneven{{2, 5}, {1, 1}, {1, 1}, {0, 3}, {1, 1}};
  x = conv(x, 1 + GetParam(), GetParam() == 1 ? uneven : square_window(3));
  check(GetParam() == 2 ? relu_of_sum(x, residual_for(x)) : x, "wgmma thin");
}
INSTANTIATE_TEST_SUITE_P(Seeded, ThinEndings, testing::Range(0, 4));

using PooledConvolutions = Sweep;
TEST_P(PooledConvolutions, MatchTheReference) {
  if (architecture() != 90) GTEST_SKIP() << "it needs Hopper";
  Value* x = input({any_batch(9), between(5, 100), between(2, 40), between(2, 40)});
  x = relu(conv(x, one_of({between(5, 150), 64}), square_window(GetParam() == 3 ? 1 : 3)));
  const ops::Pooling pooling{GetParam() % 2 == 0 ? ops::Pooling::Kind::Max : ops::Pooling::Kind::Average};
  check(any_ending(ops::pool(graph, x, {{2, 2}, {2, 2}, {1, 1}, {0, 0}, {between(0, 1), between(0, 1)}}, pooling)),
        "wgmma pool");
}
INSTANTIATE_TEST_SUITE_P(Seeded, PooledConvolutions, testing::Range(0, 4));
INSTANTIATE_TEST_SUITE_P(Int8, PooledConvolutions, testing::Values(0, 2));
INSTANTIATE_TEST_SUITE_P(Fp8, PooledConvolutions, testing::Values(4));
INSTANTIATE_TEST_SUITE_P(Bf16, PooledConvolutions, testing::Values(1));

/// These and the next are in FP16. Case 6 has more tiles than a GPU has processors, and case 7 the least weights.
using Bottlenecks = Sweep;
TEST_P(Bottlenecks, MatchTheReference) {
  if (architecture() != 90) GTEST_SKIP() << "it needs Hopper";
  // Codes are passed on in whole words.
  const auto channels = [&](int64_t low, int64_t high) { return round_up(between(low, high), codes ? 4 : 1); };
  const int64_t side = GetParam() == 6 ? 200 : between(3, 30);
  Value* x = input({GetParam() == 6 ? 1 : any_batch(5), GetParam() == 7 ? 12 : between(5, 70), side, side + 1});
  x = relu(GetParam() == 7
               ? conv(x, 8, square_window(1))
               : conv(x, one_of({channels(5, 130), 64}), square_window(one_of({1, 3, 3}), GetParam() == 3 ? 2 : 1)));
  x = conv(x, GetParam() == 4 ? 3 : channels(130, 300), square_window(1));
  x = relu_of_sum(x, residual_for(x));
  if (GetParam() % 2 == 0) graph.add_output("stored", then_pooled(x));
  check(any_ending(conv(x, between(1, 130), square_window(1))), "wgmma chain");
}
INSTANTIATE_TEST_SUITE_P(Seeded, Bottlenecks, testing::Values(0, 1, 3, 4, 6, 7));
INSTANTIATE_TEST_SUITE_P(Int8, Bottlenecks, testing::Values(0, 1, 3, 6, 7));
INSTANTIATE_TEST_SUITE_P(Fp8, Bottlenecks, testing::Values(0));
INSTANTIATE_TEST_SUITE_P(Bf16, Bottlenecks, testing::Values(1));

using SeparableBlocks = Sweep;
TEST_P(SeparableBlocks, MatchTheReference) {
  const ops::Window window = GetParam() < 2 ? square_window(3, 1 + GetParam()) : any_window(5);
  const int64_t hidden = GetParam() == 4 ? 2 * between(5, 50) : 8 * between(2, 60);
  Value* x = relu(conv(any_image(8 * between(1, 12), window), hidden, square_window(1)));
  check(any_ending(conv(relu(conv(x, hidden, window, hidden)), one_of({between(1, 170), 96}), square_window(1))),
        "separable");
}
INSTANTIATE_TEST_SUITE_P(Seeded, SeparableBlocks, testing::Values(0, 1, 3, 4, 6));
INSTANTIATE_TEST_SUITE_P(Bf16, SeparableBlocks, testing::Values(1));

using Attentions = Sweep;
TEST_P(Attentions, MatchTheReference) {
  const int64_t multiple = GetParam() % 2 == 0 ? 8 : 1;
  const auto size = [&] { return multiple * between(1, 96 / multiple); };
  const Expr batch = any_batch(3);
  const Expr keys = GetParam() == 4 ? free_size({"keys", 1, 77, 500}) : Expr(between(1, 300));
  check(any_ending(attention({batch, 4, between(1, 150), size()}, keys, size(), GetParam() % 3 == 0)), "attention");
}
INSTANTIATE_TEST_SUITE_P(Seeded, Attentions, testing::Range(0, 7));
INSTANTIATE_TEST_SUITE_P(Bf16, Attentions, testing::Values(0, 1));

using Reductions = Sweep;
TEST_P(Reductions, MatchTheReference) {
  Value* x = input({any_batch(5), between(1, 300), 4 * between(1, 20)});
  const int64_t axis = between(1, 2);
  switch (GetParam() % 4) {
    case 0: return check(GetParam() < 8 ? ops::softmax(graph, x, 1 + GetParam() / 4) : layer_norm(relu(x), {1, 2}));
    case 1: return check(ops::reduce(graph, relu(x), ops::Reduction::Mean, {axis}));
    case 2: return check(ops::reduce(graph, x, ops::Reduction::Max, {0, axis}));
    default: return check(ops::arg_reduce(graph, x, ops::Reduction::Min, axis, false));
  }
}
INSTANTIATE_TEST_SUITE_P(Seeded, Reductions, testing::Range(0, 9));

/// These take two steps.
using LongReductions = Sweep;
TEST_P(LongReductions, MatchTheReference) {
  if (GetParam() == 0) return check(ops::softmax(graph, input({2, 8 * between(33000, 35000)}), 1));
  Value* x = conv(input({any_batch(2), 3, between(370, 380), between(370, 380)}), 8, square_window(1));
  check(layer_norm(x, {2, 3}), "reduce");
}
INSTANTIATE_TEST_SUITE_P(Seeded, LongReductions, testing::Range(0, 2));

using Encodings = Sweep;
TEST_P(Encodings, LieInTheOrderOfTheirResults) {
  const Dims each{between(5, 20), between(3, 9), between(3, 9)};
  Value* x = conv(input({any_batch(2), 8, each[1], each[2]}), each[0], square_window(1));
  check(conv(ops::map(graph, std::plus(), x, normal(each, 1)), 8, square_window(1)), "map");
}
INSTANTIATE_TEST_SUITE_P(Seeded, Encodings, testing::Range(0, 2));

using Lines = Sweep;
TEST_P(Lines, MatchTheReference) {
  const int64_t length = GetParam() < 3 ? between(1, 300) : between(5000, 9000);
  const DType dtype = std::array{DType::Float32, DType::Int32, DType::Float64, DType::Int64}.at(GetParam() % 4);
  Value* x = input({any_batch(3), length, between(1, 3)}, dtype);
  if (GetParam() % 3 == 0) return check(ops::cumulate(graph, x, Op::Add, 1));
  if (GetParam() % 3 == 1)
    return check(ops::top_k(graph, x, 1, GetParam() == 7 ? length : between(1, length / 20 + 1), GetParam() != 4));
  const Shape updates{x->shape()[0], between(1, 500), 1};
  check(ops::scatter(graph, x, input({1, updates[1], 1}, DType::Int64), input(updates, dtype), 1,
                     GetParam() % 2 == 0 ? std::optional(Op::Add) : std::nullopt));
}
INSTANTIATE_TEST_SUITE_P(Seeded, Lines, testing::Range(0, 12));

using CrowdedScatters = Sweep;
TEST_P(CrowdedScatters, ApplyTheirUpdatesInOrder) {
  const Shape updates{between(700, 3000), GetParam() == 0 ? 1 : 5};
  Value* table = input({between(40, 900), updates[1]});
  check(ops::scatter(graph, table, input(updates, DType::Int64), input(updates), 0,
                     GetParam() == 1 ? std::optional(Op::Add) : std::nullopt));
}
INSTANTIATE_TEST_SUITE_P(Seeded, CrowdedScatters, testing::Range(0, 3));

using Ties = Sweep;
TEST_P(Ties, KeepTheirOrderInASort) {
  const int64_t length = std::array{90, 5000, 20000}.at(GetParam());
  check(ops::top_k(graph, input({2, length}, GetParam() == 1 ? DType::Int32 : DType::Bool), 1, length / 2, true));
}
INSTANTIATE_TEST_SUITE_P(Seeded, Ties, testing::Range(0, 3));

using Suppression = Sweep;
TEST_P(Suppression, MatchesTheReference) {
  const int64_t boxes = std::array{20, 700, 3000}.at(GetParam());
  const auto scalar = [&](DType dtype, double value) {
    return graph.add_constant(tensor_of_reals(dtype, {}, std::array{value}));
  };
  const Expr batch = any_batch(2);
  check(ops::suppress_overlaps(graph, input({batch, boxes, 4}), input({batch, 3, boxes}),
                               scalar(DType::Int64, GetParam() == 1 ? 90 : 5000),
                               scalar(DType::Float32, GetParam() == 2 ? 0.8 : 0.4), scalar(DType::Float32, -0.7)));
}
INSTANTIATE_TEST_SUITE_P(Seeded, Suppression, testing::Range(0, 3));

using Probes = Sweep;
TEST_P(Probes, Compile) { EXPECT_NO_THROW(compile(cuda::source_of_probes(gpu()))); }
INSTANTIATE_TEST_SUITE_P(Seeded, Probes, testing::Values(0));

using Recurrences = Sweep;
TEST_P(Recurrences, MatchTheReference) { check(gated_recurrence(between(1, 20), any_batch(9), between(1, 300))); }
INSTANTIATE_TEST_SUITE_P(Seeded, Recurrences, testing::Range(0, 3));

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
