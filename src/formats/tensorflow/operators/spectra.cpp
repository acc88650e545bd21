// Spectra, with which audio models begin and end. A complex tensor is a pair of real ones, and never reaches the graph.
#include <numbers>

#include "formats/tensorflow/lowering/call.h"

namespace eaves::tensorflow {
namespace {

using X = const Expr&;

/// Each part is a product with a table, whose size grows with the square of this.
constexpr int64_t kLongestSignal = 8192;

const Complex* as_complex(const Call& call, size_t position) {
  return std::get_if<Complex>(call.site().other_of(call.operand(position)));
}

const Complex& complex_input(const Call& call, size_t position) {
  const Complex* number = as_complex(call, position);
  if (number == nullptr)
    fail(ErrorKind::Unsupported, "its input {} is no complex tensor that eaves can follow", position);
  return *number;
}

Results made(const Call& call, Value* real, Value* imaginary) {
  return {call.site().stand_in(Complex{real, imaginary})};
}

int64_t signal_length(const Call& call) {
  const Dims length = call.constants(1);
  if (length.size() != 1 || length[0] < 1 || length[0] > kLongestSignal)
    fail(ErrorKind::Unsupported, "its length must be from 1 to {}, not {}", kLongestSignal, to_string(length));
  return length[0];
}

/// The phase of a frequency at a sample, given the two as Arguments.
Expr phase_in(int64_t length) {
  const Expr turn = floor_mod(Expr::argument(0, DType::Int64) * Expr::argument(1, DType::Int64), length);
  return cast(DType::Float64, turn) * (-2 * std::numbers::pi / static_cast<double>(length));
}

/// The last axis, cut to `most` elements, times a table of `columns` columns with these entries.
Value* transformed(Graph& graph, Value* input, int64_t most, int64_t columns, X entry) {
  require(input->rank() > 0, "it cannot transform a scalar");
  const Expr rows = min(input->shape().back(), most);
  return matrix_product(graph, section(graph, input, input->rank() - 1, 0, rows),
                        ops::generate(graph, {rows, columns}, cast(input->dtype(), entry)));
}

Results lower_real_fft(const Call& call) {
  const int64_t length = signal_length(call);
  const auto part_by = [&](Op wave) {
    return transformed(call.graph(), call.input(0), length, length / 2 + 1, unary(wave, phase_in(length)));
  };
  Value* real = part_by(Op::Cos);
  return made(call, real, part_by(Op::Sin));
}

Results lower_inverse_real_fft(const Call& call) {
  const int64_t length = signal_length(call);
  // A frequency stands for its mirror image too, unless it is that.
  const Expr copies = select(equal(floor_mod(2 * Expr::argument(0, DType::Int64), length), 0), 1.0, 2.0);
  const auto share_of = [&](Value* part, Op wave) {
    return transformed(call.graph(), part, length / 2 + 1, length, unary(wave, phase_in(length)) * copies / length);
  };
  Value* of_real = share_of(complex_input(call, 0).real, Op::Cos);
  return {sum(call.graph(), of_real, share_of(complex_input(call, 0).imaginary, Op::Sin))};
}

Lowering of_complex(Expr (*formula)(X real, X imaginary)) {
  return [formula](const Call& call) -> Results {
    const Complex& number = complex_input(call, 0);
    return {ops::map(call.graph(), formula, number.real, number.imaginary)};
  };
}

Results lower_complex(const Call& call) {
  require_one_type(call.inputs());
  const Shape shape = ops::broadcast_shapes(call.input(0)->shape(), call.input(1)->shape());
  Value* real = ops::broadcast(call.graph(), call.input(0), shape);
  return made(call, real, ops::broadcast(call.graph(), call.input(1), shape));
}

Results lower_conjugate(const Call& call) {
  const Complex& number = complex_input(call, 0);
  return made(call, number.real, ops::map(call.graph(), std::negate(), number.imaginary));
}

Results exponential(const Call& call) {
  const Complex& number = complex_input(call, 0);
  const auto part_by = [&](Op wave) {
    return ops::map(
        call.graph(), [&](X a, X b) { return unary(Op::Exp, a) * unary(wave, b); }, number.real, number.imaginary);
  };
  Value* real = part_by(Op::Cos);
  return made(call, real, part_by(Op::Sin));
}

Results product_or_quotient(const Call& call) {
  const Complex& x = complex_input(call, 0);
  const Complex& y = complex_input(call, 1);
  const auto part = [&](bool is_real) {
    const auto formula = [&](X a, X b, X c, X d) {
      if (call.is("Mul")) return is_real ? a * c - b * d : b * c + a * d;
      return (is_real ? a * c + b * d : b * c - a * d) / (c * c + d * d);
    };
    return ops::map(call.graph(), formula, x.real, x.imaginary, y.real, y.imaginary);
  };
  Value* real = part(true);
  return made(call, real, part(false));
}

/// What the operator gives with one part in the place of each complex input.
Value* on_part(const Call& call, const Operator& entry, Value* Complex::* part) {
  Results operands;
  for (size_t i = 0; i < call.count(); ++i)
    operands.push_back(as_complex(call, i) != nullptr ? as_complex(call, i)->*part : call.operand(i));
  return entry.lower(Call(call.site(), call.node(), operands)).front();
}

}  // namespace

std::optional<Results> lower_as_complex(const Call& call, const Operator& entry) {
  if (call.count() == 0) return std::nullopt;
  if (call.is("Cast") && call.integer("DstT") == kComplex64Code) {
    Value* real = converted(call.graph(), call.input(0), DType::Float32);
    return made(call, real, zeros(call.graph(), DType::Float32, real->shape()));
  }
  if (as_complex(call, 0) == nullptr) return std::nullopt;

  const std::string& op = call.node().op;
  if (op == "Exp") return exponential(call);
  if (op == "Mul" || op == "RealDiv") return product_or_quotient(call);
  if (is_one_of(op, {"Rank", "Shape", "Size"}))
    return Results{call.site().settled(on_part(call, entry, &Complex::real))};
  const bool is_linear =
      is_one_of(op, {"Add", "AddV2", "ConcatV2", "ExpandDims", "GatherV2", "Mean", "Neg", "Pack", "Pad", "Reshape",
                     "ReverseV2", "Slice", "Squeeze", "StridedSlice", "Sub", "Sum", "Tile", "Transpose"});
  if (!is_linear) return std::nullopt;
  Value* real = on_part(call, entry, &Complex::real);
  return made(call, real, on_part(call, entry, &Complex::imaginary));
}

std::vector<Operator> spectrum_operators() {
  return {
      {"Complex", lower_complex},
      {"ComplexAbs", of_complex([](X a, X b) { return unary(Op::Sqrt, a * a + b * b); })},
      {"Conj", lower_conjugate},
      {"IRFFT", lower_inverse_real_fft},
      {"Imag", of_complex([](X, X b) { return b; })},
      {"RFFT", lower_real_fft},
      {"Real", of_complex([](X a, X) { return a; })},
  };
}

}  // namespace eaves::tensorflow
