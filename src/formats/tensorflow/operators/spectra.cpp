// The spectrum of a real signal, with which audio models begin. It is complex, so only these operators can read it.
#include <numbers>

#include "formats/tensorflow/lowering/call.h"

namespace eaves::tensorflow {
namespace {

using X = const Expr&;

/// Each part is a product with a table, whose size grows with the square of this.
constexpr int64_t kLongestSignal = 8192;

Results lower_real_fft(const Call& call) {
  Graph& graph = call.graph();
  Value* signal = call.input(0, 1);
  const Dims length = call.constants(1);
  if (length.size() != 1 || length[0] < 1 || length[0] > kLongestSignal)
    fail(ErrorKind::Unsupported, "its length must be from 1 to {}, not {}", kLongestSignal, to_string(length));
  const Expr samples = min(signal->shape().back(), length[0]);
  signal = section(graph, signal, signal->rank() - 1, 0, samples);

  const Expr turn = floor_mod(Expr::argument(0, DType::Int64) * Expr::argument(1, DType::Int64), length[0]);
  const Expr angle = cast(DType::Float64, turn) * (-2 * std::numbers::pi / static_cast<double>(length[0]));
  const auto part_by = [&](Op wave) {
    Value* table = ops::generate(graph, {samples, length[0] / 2 + 1}, cast(signal->dtype(), unary(wave, angle)));
    return matrix_product(graph, signal, table);
  };
  return {call.site().stand_in(Complex{part_by(Op::Cos), part_by(Op::Sin)})};
}

Lowering of_complex(Expr (*formula)(X real, X imaginary)) {
  return [formula](const Call& call) -> Results {
    const auto* number = std::get_if<Complex>(call.site().other_of(call.operand(0)));
    if (number == nullptr) fail(ErrorKind::Unsupported, "of complex tensors, it can only read the result of an RFFT");
    return {ops::map(call.graph(), formula, number->real, number->imaginary)};
  };
}

}  // namespace

std::vector<Operator> spectrum_operators() {
  return {
      {"ComplexAbs", of_complex([](X a, X b) { return unary(Op::Sqrt, a * a + b * b); })},
      {"Imag", of_complex([](X, X b) { return b; })},
      {"Real", of_complex([](X a, X) { return a; })},
      {"RFFT", lower_real_fft},
  };
}

}  // namespace eaves::tensorflow
