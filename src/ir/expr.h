// Scalar expressions: the one language of sizes, indices and elementwise arithmetic.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "eaves/tensor.h"

namespace eaves {

/// Every operation is total and eager: integers wrap, integer division by zero gives 0, and Select evaluates both
/// sides. Engine files store these by name.
enum class Op : uint8_t {
  Constant,
  Symbol,    ///< A named Int64 with a range: a size, or an index variable.
  Argument,  ///< Operand `slot` of an elementwise function.
  Load,      ///< (guard, index...): an element of tensor `slot`; 0, and no access, where the guard is false.
  Reduce,    ///< (variable, extent, body): `combiner` over body, for variable from 0 to extent - 1.
  Require,   ///< (condition, value): the value. A false condition is an index out of range, and fails the run.
  Select,    ///< (condition, if true, if false)
  Cast,      ///< Floats become integers as `saturate` says; integers wrap.

  // One operand, any number.
  Neg,
  Abs,
  Not,  ///< Logical on Bool, bitwise on integers; so are And, Or and Xor.

  // One floating-point operand.
  Floor,
  Ceil,
  Round,  ///< Ties to even.
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Atan,
  Tanh,
  Sigmoid,
  Erf,

  // Two operands of one type.
  Add,
  Sub,
  Mul,
  Div,       ///< Integers truncate.
  Rem,       ///< With the dividend's sign.
  FloorDiv,  ///< Integers only.
  Mod,       ///< Integers only; with the divisor's sign.
  Pow,       ///< Floats only.
  Min,       ///< Min and Max propagate NaN.
  Max,
  And,
  Or,
  Xor,

  // Two operands of one type, giving Bool.
  Equal,
  Less,
  LessEqual,
};

std::string_view to_string(Op op);
std::optional<Op> parse_op(std::string_view name);

/// The values that an integer or Bool expression can take, ends included. The ends of int64_t mean "unknown".
struct Interval {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();

  bool within(int64_t low, int64_t high) const { return low <= min && max <= high; }
  bool operator==(const Interval&) const = default;
};

/// The largest size of an axis. It keeps products of sizes from overflowing in range analysis.
inline constexpr int64_t kMaxSize = std::numeric_limits<int32_t>::max();

struct ExprNode;

/// An immutable expression, cheap to copy.
///
/// The functions that build one simplify it: constants fold, and Int64 arithmetic takes a canonical form in which
/// ranges decide divisions and comparisons. So `==`, which compares structure, tells whether two sizes are the same.
class Expr {
 public:
  Expr() : Expr(0) {}
  /// An Int64 constant.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Expr(T value) : Expr(integer(DType::Int64, static_cast<int64_t>(value))) {}
  /// A Float64 constant.
  template <std::floating_point T>
  Expr(T value) : Expr(real(DType::Float64, value)) {}

  /// Constants of any type; the value is converted as by Cast.
  static Expr integer(DType dtype, int64_t value);
  static Expr real(DType dtype, double value);
  static Expr boolean(bool value) { return integer(DType::Bool, value ? 1 : 0); }
  /// Element `index` of a tensor, as a constant.
  static Expr element_of(const Tensor& tensor, int64_t index);

  /// A symbol whose range holds a single value is that constant.
  static Expr symbol(std::string name, Interval range = {0, kMaxSize});
  /// A symbol that runs from 0 to extent - 1.
  static Expr index(std::string name, const Expr& extent);
  static Expr argument(int slot, DType dtype);
  static Expr load(int slot, DType dtype, std::span<const Expr> index, const Expr& guard = boolean(true));
  /// `combiner` is Add, Mul, Min, Max, And or Or; `variable` comes from index().
  static Expr reduce(Op combiner, const Expr& variable, const Expr& extent, const Expr& body);

  /// Wraps a node as it is, filling in its derived fields. For the simplifier.
  static Expr verbatim(ExprNode node);

  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  inline Op op() const;
  inline DType dtype() const;
  inline const Expr& operand(size_t position) const;

  bool is_constant() const { return op() == Op::Constant; }
  /// The value of an integer or Bool constant.
  std::optional<int64_t> constant() const;
  /// The same, for an expression that must be one.
  int64_t value() const;

  bool operator==(const Expr& other) const;

 private:
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  Op op = Op::Constant;
  DType dtype = DType::Int64;
  std::vector<Expr> operands;
  int64_t integer = 0;    ///< An integer or Bool Constant. UInt64 keeps its bits.
  double real = 0;        ///< A floating-point Constant.
  int slot = 0;           ///< Argument and Load.
  Op combiner = Op::Add;  ///< Reduce.
  std::string name;       ///< Symbol.
  Interval range;         ///< Given for a Symbol, derived for the rest.

  uint64_t hash = 0;        ///< Of the structure; the same in every process.
  bool reads_data = false;  ///< Whether it contains a Load or an Argument.
};

Op Expr::op() const { return node_->op; }
DType Expr::dtype() const { return node_->dtype; }
const Expr& Expr::operand(size_t position) const { return node_->operands[position]; }

struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr->hash; }
};

/// Operands must agree in type, except that an Int64 or Float64 constant takes the other's: `x * 0.5`, `max(x, 0)`.
Expr unary(Op op, const Expr& a);
Expr binary(Op op, const Expr& a, const Expr& b);
Expr cast(DType dtype, const Expr& a);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr required(const Expr& condition, const Expr& value);
/// The operation of `like`, on other operands.
Expr with_operands(const ExprNode& like, std::span<const Expr> operands);
/// What a reduction starts from.
Expr identity_of(Op combiner, DType dtype);

inline Expr operator-(const Expr& a) { return unary(Op::Neg, a); }
inline Expr operator!(const Expr& a) { return unary(Op::Not, a); }
inline Expr operator+(const Expr& a, const Expr& b) { return binary(Op::Add, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return binary(Op::Sub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return binary(Op::Mul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return binary(Op::Div, a, b); }
inline Expr operator&(const Expr& a, const Expr& b) { return binary(Op::And, a, b); }
inline Expr operator|(const Expr& a, const Expr& b) { return binary(Op::Or, a, b); }
inline Expr floor_div(const Expr& a, const Expr& b) { return binary(Op::FloorDiv, a, b); }
inline Expr floor_mod(const Expr& a, const Expr& b) { return binary(Op::Mod, a, b); }
inline Expr ceil_div(const Expr& a, const Expr& b) { return floor_div(a + b - 1, b); }
inline Expr min(const Expr& a, const Expr& b) { return binary(Op::Min, a, b); }
inline Expr max(const Expr& a, const Expr& b) { return binary(Op::Max, a, b); }
inline Expr clamp(const Expr& a, const Expr& low, const Expr& high) { return min(max(a, low), high); }
inline Expr equal(const Expr& a, const Expr& b) { return binary(Op::Equal, a, b); }
inline Expr less(const Expr& a, const Expr& b) { return binary(Op::Less, a, b); }
inline Expr less_equal(const Expr& a, const Expr& b) { return binary(Op::LessEqual, a, b); }
/// 0 <= index < extent
inline Expr in_bounds(const Expr& index, const Expr& extent) { return less_equal(0, index) & less(index, extent); }

/// Whether a Bool expression is known to hold for all values of its symbols.
inline bool always(const Expr& condition) { return condition.constant() == 1; }

/// Calls `visitor` once for each distinct subexpression, operands first.
void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor);

/// Rebuilds an expression, operands first. `replace` sees each rebuilt subexpression, and returns it or another.
Expr transform(const Expr& expr, const std::function<Expr(const Expr&)>& replace);

/// Replaces symbols by name.
using Substitution = std::map<std::string, Expr, std::less<>>;
Expr substitute(const Expr& expr, const Substitution& symbols);
bool mentions(const Expr& expr, std::string_view symbol);

/// The largest known constant that divides an Int64 expression; 0 for the constant 0.
int64_t known_divisor(const Expr& expr);

/// The values of symbols, by name.
using Bindings = std::map<std::string, int64_t, std::less<>>;

/// Evaluates an integer expression that reads no data. It does not allocate.
int64_t evaluate(const Expr& expr, const Bindings& symbols);

/// A complete description: two expressions that differ have different texts.
std::string to_string(const Expr& expr);

}  // namespace eaves
