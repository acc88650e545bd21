#include <random>

#include "base/expect_error.h"
#include "plan/footprint.h"
#include "plan/lifetimes.h"

namespace eaves {
namespace {

constexpr int64_t kBytes = 32;

View part(int buffer, int64_t offset, int64_t length) {
  return {.buffer = buffer, .shape = {length}, .strides = {1}, .offset = offset};
}

View whole(int buffer) { return part(buffer, 0, 8); }

/// Two branches, of two steps and of one, each write half of a buffer that a last step reads.
class Verifier : public testing::Test {
 protected:
  enum { kIn, kOut, kBranch, kJoined };

  Plan plan{
      .devices = {{"fake"}},
      .inputs = {{"x", whole(kIn)}},
      .outputs = {{"y", whole(kOut)}},
      .buffers = {{.kind = Buffer::Kind::Input, .bytes = kBytes},
                  {.kind = Buffer::Kind::Output, .bytes = kBytes},
                  {.bytes = kBytes},
                  {.bytes = kBytes, .offset = kBytes}},
      .arena_bytes = {2 * kBytes},
      .steps = {{.inputs = {whole(kIn)}, .outputs = {whole(kBranch)}},
                {.after = {0}, .inputs = {whole(kBranch)}, .outputs = {part(kJoined, 0, 4)}},
                {.inputs = {whole(kIn)}, .outputs = {part(kJoined, 4, 4)}},
                {.after = {1, 2}, .inputs = {whole(kJoined)}, .outputs = {whole(kOut)}}},
  };
};

TEST_F(Verifier, AcceptsParallelWritesToParts) { EXPECT_NO_THROW(verify(plan)); }

TEST_F(Verifier, FindsAMissingDependency) {
  plan.steps[3].after = {1};
  EXPECT_ERROR(verify(plan), Internal, "steps 2 and 3 race");
}

TEST_F(Verifier, FindsWritesThatCollide) {
  plan.steps[2].outputs = {part(kJoined, 3, 5)};
  EXPECT_ERROR(verify(plan), Internal, "steps 1 and 2 race");
}

TEST_F(Verifier, FindsElementsThatNothingWrites) {
  plan.steps[3].outputs = {part(kOut, 0, 7)};
  EXPECT_ERROR(verify(plan), Internal, "output 'y' is not written whole");
  plan.steps[2].outputs = {part(kJoined, 4, 3)};
  EXPECT_ERROR(verify(plan), Internal, "before it is written");
}

TEST_F(Verifier, FindsAViewOutOfBoundsAtTheLargestSize) {
  plan.symbols = {{"N", 1, 4, 9}};
  plan.steps[0].inputs[0].shape = {Expr::symbol("N", {1, 9})};
  EXPECT_ERROR(verify(plan), Internal, "reaches outside buffer 0");
}

TEST_F(Verifier, FindsLiveBuffersThatShareMemory) {
  plan.buffers[kJoined].offset = kBytes / 2;
  EXPECT_ERROR(verify(plan), Internal, "share memory");
}

TEST_F(Verifier, FindsMalformedSteps) {
  const Plan sound = plan;
  const auto expect_refusal = [&](const char* words) {
    EXPECT_ERROR(verify(plan), Internal, words);
    plan = sound;
  };
  plan.steps[0].after = {3};
  expect_refusal("not an earlier one");
  plan.steps[0].code = 0;
  expect_refusal("code that it does not have");
  plan.steps[0].outputs = {whole(kIn)};
  expect_refusal("read-only");
  plan.steps[0].inputs = {whole(9)};
  expect_refusal("buffer 9");
  plan.steps[0].kind = Step::Kind::Loop;
  expect_refusal("do not suit its kind");
  plan.arena_bytes = {kBytes};
  expect_refusal("outside its arena");
}

TEST(Views, KnowTheirLayout) {
  const Layout padded = Layout::channels_last(4, 16);
  const View view = View::of(0, DType::Float16, {Expr::symbol("N"), 3, 5, 7}, padded);
  EXPECT_EQ(view.strides, to_shape({280, 1, 56, 8}));
  EXPECT_TRUE(view.conforms_to(padded));
  EXPECT_FALSE(view.is_dense());
  EXPECT_FALSE(view.conforms_to(Layout::row_major(4)));

  View shifted = view;
  shifted.offset = 2;
  EXPECT_EQ(shifted.alignment(), 4);
  EXPECT_FALSE(shifted.conforms_to(padded));
}

TEST(Footprints, OverlapExactlyWhereBytesAreShared) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
  const auto any = [&] {
    return Footprint{{below(4), 1 + below(4)}, {below(12), below(7) - 3}, 10 + below(9), 2 + 2 * below(2)};
  };
  const auto bytes_of = [](const Footprint& footprint) {
    std::set<int64_t> bytes;
    for (int64_t byte = 0; byte < footprint.count() * footprint.element_bytes; ++byte)
      bytes.insert(footprint.position(byte / footprint.element_bytes) * footprint.element_bytes +
                   byte % footprint.element_bytes);
    return bytes;
  };
  for (int trial = 0; trial < 3000; ++trial) {
    const Footprint a = any();
    const Footprint b = any();
    std::set<int64_t> all = bytes_of(a);
    std::set<int64_t> shared = bytes_of(b);
    all.merge(shared);
    ASSERT_EQ(overlap(a, b), !shared.empty()) << trial;
  }
}

TEST(PartialOrders, AskOnlyWhatDoesNotFollow) {
  constexpr int kItems = 200;  // Several words of bits.
  const auto divides = [](int first, int second) { return (second + 1) % (first + 1) == 0; };
  const auto is_far_before = [](int first, int second) { return first + 3 < second; };
  for (const auto& comes_before : std::array<bool (*)(int, int), 2>{divides, is_far_before}) {
    PartialOrder order;
    for (int item = 0; item < kItems; ++item) {
      std::vector<int> accepted;
      const std::vector<int> direct = order.add_after([&](int earlier) {
        for (const int later : accepted) EXPECT_FALSE(comes_before(earlier, later));
        if (comes_before(earlier, item)) accepted.push_back(earlier);
        return comes_before(earlier, item);
      });
      EXPECT_TRUE(std::ranges::is_permutation(direct, accepted));
      std::vector<int> beside;
      for (int earlier = item - 1; earlier >= 0; --earlier) {
        ASSERT_EQ(order.precedes(earlier, item), comes_before(earlier, item));
        if (!comes_before(earlier, item)) beside.push_back(earlier);
      }
      ASSERT_EQ(order.beside(item), beside);
    }
  }
}

TEST(Lifetimes, ThePeakIsTheHeaviestSetAlive) {
  constexpr int kSteps = 9;
  std::mt19937 random(2);
  for (int trial = 0; trial < 100; ++trial) {
    Plan plan;
    for (int index = 0; index < kSteps; ++index) {
      plan.buffers.push_back({.bytes = static_cast<int64_t>(1 + random() % 50)});
      Step& step = plan.steps.emplace_back(Step{.outputs = {whole(index)}});
      for (int operand = 0; index > 0 && operand < 2; ++operand)
        step.inputs.push_back(whole(step.after.emplace_back(index - 1 - random() % std::min(index, 3))));
    }

    const Lifetimes lifetimes(plan, 0);
    int64_t heaviest = 0;
    for (int set = 0; set < 1 << kSteps; ++set) {
      int64_t bytes = 0;
      bool together = true;
      for (int a = 0; a < kSteps; ++a) {
        if ((set >> a & 1) == 0) continue;
        bytes += plan.buffers[lifetimes.buffers()[a]].bytes;
        for (int b = 0; b < a; ++b) together &= (set >> b & 1) == 0 || !lifetimes.are_apart(a, b);
      }
      if (together) heaviest = std::max(heaviest, bytes);
    }
    ASSERT_EQ(peak_live_bytes(plan, 0), heaviest) << trial;
  }
}

}  // namespace
}  // namespace eaves
