// A pipeline must give the interpreter's every bit.
#include "backends/cpu/expression/pipeline.h"

#include "backends/cpu/flush_denormals.h"
#include "cpu/seeded.h"

namespace eaves {
namespace {

class Pipelines : public SeededTest {
 protected:
  Expr load(int slot, const Expr& position) const { return Expr::load(slot, DType::Float32, std::array{position}); }
  Expr any_operand() {
    const std::array operands{Expr::real(DType::Float32, static_cast<double>(between(-8, 8)) / 4), load(0, column_),
                              load(1, position_)};
    return operands.at(between(0, 2));
  }

  /// Each operation reads one of the latest values, and may join it with any other.
  Expr any_formula() {
    std::vector values{x};
    for (int64_t left = between(1, 7); left > 0; --left) {
      const Expr a = values.end()[-std::min(between(1, 2), std::ssize(values))];
      const Expr b = values[between(0, std::ssize(values) - 1)];
      const std::array next{a * any_operand(),
                            a + any_operand(),
                            a * b,
                            b + a,
                            clamp(a, -0.5, 2),
                            unary(Op::Round, a * 3),
                            unary(between(0, 1) == 0 ? Op::Sigmoid : Op::Erf, a),
                            select(less(a, 0), a * any_operand(), a)};
      values.push_back(next.at(between(0, std::ssize(next) - 1)));
    }
    return between(0, 3) == 0 ? cast(DType::Int8, unary(Op::Round, values.back() * 40)) : values.back();
  }

  /// Returns whether there is a pipeline for it.
  bool compare(const Expr& value, const cpu::Kernels& kernels) {
    SCOPED_TRACE(to_string(value));
    const cpu::Formula formula{value, position_, {row_, column_}, {rows_, columns_}};
    std::optional<cpu::PipedFormula> pipeline = cpu::PipedFormula::of(formula, false, kernels);
    if (!pipeline) return false;

    const auto drawn = [&](uint64_t seed) { return random_tensor(DType::Float32, {rows_, columns_}, seed, 3); };
    Tensor sums = drawn(1);
    for (const float odd : {NAN, INFINITY, -INFINITY})
      sums.mutable_data<float>()[between(0, rows_ * columns_ - 1)] = odd;
    const Tensors operands{drawn(2), drawn(3)};
    const std::array inputs{operands[0].data(), operands[1].data()};
    const cpu::Rectangle whole{0, rows_, 0, columns_};
    const Bindings no_sizes;
    std::atomic<bool> fault;
    Tensor piped = random_tensor(value.dtype(), {rows_, columns_}, 4);
    Tensor interpreted = random_tensor(value.dtype(), {rows_, columns_}, 5);

    const cpu::FlushDenormals flushing;
    cpu::run(compile(formula, kernels), {kernels, inputs, interpreted.mutable_data(), no_sizes, fault}, whole,
             sums.data<float>(), columns_);
    pipeline->bind({kernels, inputs, piped.mutable_data(), no_sizes, fault});
    pipeline->run(kernels, {whole, sums.data(), columns_});
    EXPECT_TRUE(are_close({piped}, {interpreted}, 0));
    return true;
  }

  const Expr x = Expr::argument(0, DType::Float32);

 private:
  const int64_t rows_ = one_of({2, between(3, 30)});
  const int64_t columns_ = one_of({between(2, 9), between(10, 70), between(130, 150)});
  const Expr row_ = Expr::index("%row", rows_);
  const Expr column_ = Expr::index("%column", columns_);
  const Expr position_ = row_ * columns_ + column_;
};

TEST_P(Pipelines, TakeTheUsualActivations) {
  const auto of = [](Op op, const Expr& a) { return unary(op, a); };
  const Expr cube = binary(Op::Pow, x, Expr::real(DType::Float32, 3));
  const Expr softplus = max(x, 0) + of(Op::Log1p, of(Op::Exp, -of(Op::Abs, x)));
  const std::array activations{x * of(Op::Sigmoid, x),
                               x * clamp(x + 3, 0, 6) / 6,
                               x * (of(Op::Erf, x / 1.4142) + 1) * 0.5,
                               x * 0.5 * (of(Op::Tanh, (x + cube * 0.044715) * 0.7979) + 1),
                               x * of(Op::Tanh, softplus),
                               select(less(x, 0), x * 0.1, x)};
  for (const cpu::InstructionSet& set : sets)
    for (const Expr& activation : activations) EXPECT_TRUE(compare(activation, *set.kernels)) << to_string(activation);
}

TEST_P(Pipelines, MatchTheInterpreterOnAnyFormula) {
  int piped = 0;
  for (int i = 0; i < 100; ++i) {
    const Expr value = any_formula();
    for (const cpu::InstructionSet& set : sets) piped += compare(value, *set.kernels) ? 1 : 0;
  }
  EXPECT_GT(piped, 70 * std::ssize(sets));
}

INSTANTIATE_TEST_SUITE_P(Seeded, Pipelines, testing::Range(0, 12));

}  // namespace
}  // namespace eaves
