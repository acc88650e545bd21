#include "ir/expr.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/math.h"
#include "eaves/error.h"
#include "ir/shape.h"

namespace eaves {

void PrintTo(const Expr& expr, std::ostream* out) { *out << to_string(expr); }

namespace {

TEST(Expr, EqualSizesHaveOneForm) {
  const Expr n = Expr::symbol("N");
  const Expr h = Expr::symbol("H");
  EXPECT_EQ((n + 1) * (h + 2), h * n + 2 + 2 * n + h);
  EXPECT_EQ(floor_div(n * h * 512, n * 4), h * 128);
  EXPECT_EQ(floor_div(n * (h + 1) * 6, (h + 1) * 2), n * 3);
  EXPECT_EQ(floor_div(floor_div(h + 1, 2) + 1, 2), floor_div(h + 3, 4));
  EXPECT_EQ(min(n, std::numeric_limits<int64_t>::max()), n);
  EXPECT_EQ(max(n - 1, n), n);
  EXPECT_EQ(select(equal(n, 0), 0, n), n);
}

TEST(Expr, ASizeThatSharesItsPartsIsEvaluatedOncePerPart) {
  Expr size = Expr::symbol("N");
  int64_t expected = 1000;
  for (int layer = 0; layer < 100; ++layer) {
    size = max(floor_mod(size, 7) * 150, floor_div(size, 2));
    expected = std::max(expected % 7 * 150, expected / 2);
  }
  EXPECT_EQ(evaluate(size, {{"N", 1000}}), expected);
}

TEST(Expr, FlatteningUndoesUnflattening) {
  const Shape shape = to_shape({5, 3, 7, 4});
  const Expr position = Expr::index("%p", product(shape));
  EXPECT_EQ(flatten(unflatten(position, shape), shape), position);
  const Index index = index_variables("%i", shape);
  EXPECT_EQ(unflatten(flatten(index, shape), shape), index);
}

TEST(Expr, LanesOfAVectorShareTheirQuotient) {
  const Expr vector = Expr::index("%v", 1000);
  const Expr lane = Expr::index("%lane", 8);
  EXPECT_EQ(floor_div(vector * 8 + lane, 24), floor_div(vector, 3));
  EXPECT_EQ(floor_mod(vector * 8 + lane, 24), floor_mod(vector, 3) * 8 + lane);
  EXPECT_EQ(less(vector * 8 + 1, 64), less(vector * 8 + 7, 64));
}

TEST(Expr, PaddingToAMultipleHasATightRange) {
  const Expr height = Expr::symbol("H", {1, 4096});
  const Expr lines = ceil_div(height, 2);
  const Expr total = max((lines - 1) * 2 + 3 - height, 0);
  EXPECT_EQ(std::pair(total->range.min, total->range.max), std::pair(int64_t{1}, int64_t{2}));
  EXPECT_TRUE(always(less_equal(0, total - floor_div(total, 2))));
  EXPECT_EQ(floor_div(height + total - 3, 2) + 1, lines);
}

TEST(Expr, RangesHoldSumsOfQuotientsThatCancel) {
  std::mt19937_64 random(1);
  const auto draw = [&](int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random); };
  for (int round = 0; round < 2000; ++round) {
    const Expr x = Expr::symbol("X", {draw(-40, 0), draw(1, 40)});
    const int64_t a = draw(-6, 6), b = draw(-6, 6), c = draw(-6, 6), d = draw(-9, 9), e = draw(2, 7), f = draw(2, 7);
    const auto formula = [&](const auto& at) {
      const auto inner = floor_div(at * c + d, e);
      return inner * a + floor_div(at - inner, f) * b - at;
    };
    const Expr sum = formula(x);
    for (int64_t at = x->range.min; at <= x->range.max; ++at) {
      ASSERT_EQ(evaluate(sum, {{"X", at}}), formula(at)) << to_string(sum);
      ASSERT_TRUE(sum->range.min <= formula(at) && formula(at) <= sum->range.max) << to_string(sum) << " at " << at;
    }
  }
}

TEST(Expr, DataMayOverflow) {
  const Expr x = Expr::argument(0, DType::Int64);
  EXPECT_NE(floor_div(x * 4, 4), x);
  EXPECT_FALSE(less(x, x + 1).is_constant());
}

TEST(Expr, FloatsKeepTheirTypeAndTheirNaN) {
  const Expr x = Expr::argument(0, DType::Float32);
  EXPECT_EQ((x * 0.1).operand(1)->real, 0.1F);
  EXPECT_FALSE((x * 0).is_constant());
  EXPECT_FALSE(equal(x, x).is_constant());
  EXPECT_TRUE(std::isnan(max(Expr(NAN), 0)->real));
  EXPECT_THROW(x + Expr::argument(1, DType::Int32), Error);
}

TEST(Expr, NamesOfOperationsRoundTrip) {
  for (int op = 0; op <= static_cast<int>(Op::LessEqual); ++op)
    EXPECT_EQ(parse_op(to_string(static_cast<Op>(op))), static_cast<Op>(op));
}

/// A random expression, and its value at one point by plain C++.
struct Sample {
  Expr expr;
  int64_t value;
};

Sample random_sample(std::mt19937& random, const std::vector<Sample>& leaves, int depth) {
  const auto below = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  if (depth == 0) return leaves[below(std::ssize(leaves))];
  const auto [a, x] = random_sample(random, leaves, depth - 1);
  const auto [b, y] = random_sample(random, leaves, static_cast<int>(below(depth)));
  const int64_t k = std::array{2, 3, 4, 6, 8, 12}[below(6)];
  switch (below(13)) {
    case 0: return {a + b, x + y};
    case 1: return {a - b - k, x - y - k};
    case 2: return {a * k + b, x * k + y};
    case 3: return {floor_div(a, k), floor_div(x, k)};
    case 4: return {floor_mod(a, k), floor_mod(x, k)};
    case 5: return {floor_div(a, k) * k + floor_mod(a, k) + b, x + y};
    case 6: return {floor_mod(floor_div(a, k), 3) * k + floor_mod(a, k), floor_mod(x, 3 * k)};
    case 7: return {min(a, b) - max(a, k), std::min(x, y) - std::max(x, k)};
    case 8: return {select(less(a * k, b), a, b), x * k < y ? x : y};
    case 9: return {select(less_equal(a, b * k) | equal(a, k), k, b), x <= y * k || x == k ? k : y};
    case 10: return {a / k + binary(Op::Rem, b, k), x / k + y % k};
    case 11: return {floor_div(a * leaves[0].expr + b, leaves[0].expr), x + floor_div(y, leaves[0].value)};
    default: return {a * floor_mod(b, k), x * floor_mod(y, k)};
  }
}

TEST(Expr, SimplifyingKeepsTheValueAndRangesHoldIt) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    Bindings point;
    std::vector<Sample> leaves;
    for (const Interval range : {Interval{1, 6}, Interval{0, 3}, Interval{0, 100}, Interval{-9, 9}}) {
      const std::string name = "s" + std::to_string(leaves.size());
      point[name] = std::uniform_int_distribution(range.min, range.max)(random);
      leaves.push_back({Expr::symbol(name, range), point[name]});
    }
    const auto [expr, value] = random_sample(random, leaves, 1 + trial % 5);
    ASSERT_EQ(evaluate(expr, point), value) << to_string(expr);
    ASSERT_TRUE(expr->range.min <= value && value <= expr->range.max) << to_string(expr);
  }
}

}  // namespace
}  // namespace eaves
