// An expression as instructions that each work on a block of elements: some rows of a tensor, by a run of columns.
//
// The columns are one axis, and the rows all others. What does not depend on the column is computed once a row, and
// that is most arithmetic on indices. What depends on no row is computed once for all blocks of the same columns.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "ir/attributes.h"
#include "ir/scalar.h"

namespace eaves::cpu {

/// For `whole_rows`: a row of each register must stay in the second cache.
inline constexpr int64_t kLongestRow = 16384;

/// What to compute, as a step stores it.
struct Formula {
  /// Its Load of slot i reads the step's input i at a single index, which counts elements from the view's start. Its
  /// Argument is a float32 or int32 that a kernel has computed for this element.
  Expr value;
  /// Where it goes, counted likewise.
  Expr position;
  /// The rows' axes, and last the columns'. Axes of size 1 have the constant 0.
  Index variables;
  Shape extents;
  /// Whether blocks hold whole rows, so that a reduction as long as a row can run along the columns.
  bool whole_rows = false;

  /// The pitch, if `place` is a position in a matrix with contiguous rows, whose rows and columns are the formula's.
  std::optional<Expr> pitch_of(const Expr& place) const;

  /// A step's second formula needs a prefix for its parameters.
  static Formula read(const Attributes& parameters, const std::string& prefix = "");
  void write(Attributes& parameters, const std::string& prefix = "") const;
};

/// If `value` is `op` of something and an operand that `is_wanted`, returns that and leaves the other in `value`.
template <class Predicate>
std::optional<Expr> peel(Expr& value, Op op, const Predicate& is_wanted) {
  for (size_t side = 0; value.op() == op && side < 2; ++side) {
    Expr operand = value.operand(side);
    if (!is_wanted(operand)) continue;
    value = Expr(value.operand(1 - side));
    return operand;
  }
  return std::nullopt;
}

inline Expr replaced(const Expr& value, const Expr& part, const Expr& by) {
  return transform(value, [&](const Expr& each) { return each == part ? by : each; });
}

/// A float32 square or cube as products, and anything else as it is.
Expr power_as_products(const Expr& expr);

/// The value of a float32 constant, unless that is NaN or denormal.
std::optional<float> plain_number_of(const Expr& expr);

/// (float(x) + shift) * scale
struct Widening {
  float shift = 0, scale = 1;
};

/// Takes as much of that off a float32 term as it has. The conversion goes only if `x` is a byte.
Widening peel_widening(Expr& term);

/// How a register holds its values.
enum class Form : uint8_t {
  Row,    ///< A Scalar for each row.
  Float,  ///< A float for each element, of Float32, a half, a byte, a small Int64, or Bool. For Int32, its bits.
  Wide,   ///< A Scalar for each element.
};

struct Register {
  Form form = Form::Row;
  int number = -1;  ///< Among those of its form.
  DType dtype = DType::Int64;

  explicit operator bool() const { return number >= 0; }
};

struct Instruction {
  enum class Kind : uint8_t {
    Size,      ///< `expr`, which is a constant or a size.
    Column,    ///< The columns' variable.
    Argument,  ///< What the kernel computed.
    Convert,   ///< To another form.
    Scalars,   ///< Any operation, an element at a time.
    Vectors,   ///< `function`.
    Gather,    ///< (guard, position), both of the result's form, or Wide for a Float.
    Stream,    ///< (guard, position of column 0, step): a load whose operands are all in Row form.
    Lookup,    ///< (position of column 0, offsets from there): a load of floats at places that all rows share.
    Fold,      ///< (terms): a reduction along the columns.
    Loop,      ///< (variable, extent, term): a reduction that runs `body` for each term.
    Total,     ///< (position of column 0, step, distance between terms, extent, room for a term): a sum of loads.
    Require,   ///< (condition)
  };

  Kind kind;
  Expr expr;  ///< What it comes from: its operation, slot or combiner.
  Register result;
  std::vector<Register> operands;
  VectorFunction function = nullptr;
  Scalar identity{};
  std::vector<Instruction> body;
  Widening widening;  ///< Of a Total's terms.
};

struct Program {
  /// Row register i is the rows' variable i.
  std::vector<Instruction> once, each_block;
  std::array<int, 3> registers{};  ///< By form.
  Register value, position, step;
  Shape extents;
  bool whole_rows = false;
  bool transposes = false;  ///< Whether a load finds its neighbouring elements in neighbouring rows.
  bool flushes_denormals = false;
};

Program compile(const Formula& formula, const Kernels& kernels);

}  // namespace eaves::cpu
