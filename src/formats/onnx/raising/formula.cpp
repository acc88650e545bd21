#include "formats/onnx/raising/formula.h"

#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "formats/common/formulas.h"
#include "ir/scalar.h"

namespace eaves::onnx {
namespace {

using X = const Expr&;

/// The operations that ONNX has as they are.
std::string_view operator_of(Op op, DType dtype) {
  const bool is_logic = dtype == DType::Bool;
  switch (op) {
    case Op::Not: return is_logic ? "Not" : "BitwiseNot";
    case Op::And: return is_logic ? "And" : "BitwiseAnd";
    case Op::Or: return is_logic ? "Or" : "BitwiseOr";
    case Op::Xor: return is_logic ? "Xor" : "BitwiseXor";
    case Op::Neg: return "Neg";
    case Op::Abs: return "Abs";
    case Op::Floor: return "Floor";
    case Op::Ceil: return "Ceil";
    case Op::Round: return "Round";
    case Op::Sqrt: return "Sqrt";
    case Op::Exp: return "Exp";
    case Op::Log: return "Log";
    case Op::Sin: return "Sin";
    case Op::Cos: return "Cos";
    case Op::Atan: return "Atan";
    case Op::Tanh: return "Tanh";
    case Op::Sigmoid: return "Sigmoid";
    case Op::Erf: return "Erf";
    case Op::Add: return "Add";
    case Op::Sub: return "Sub";
    case Op::Mul: return "Mul";
    case Op::Div: return "Div";
    case Op::Pow: return "Pow";
    case Op::Min: return "Min";
    case Op::Max: return "Max";
    case Op::Equal: return "Equal";
    case Op::Less: return "Less";
    case Op::LessEqual: return "LessOrEqual";
    default: fail(ErrorKind::Unsupported, "the operation {} has no form in standard ONNX", to_string(op));
  }
}

/// The operator that a function of one float32 Argument was lowered from. Empty if it is none of those.
std::string_view named_function(const Expr& function) {
  using namespace formats::formulas;
  static const std::unordered_map<Expr, std::string_view, ExprHash> kNames = [] {
    const Expr x = Expr::argument(0, DType::Float32);
    return std::unordered_map<Expr, std::string_view, ExprHash>{
        {acos(x), "Acos"},    {acosh(x), "Acosh"}, {asin(x), "Asin"},     {asinh(x), "Asinh"},
        {atanh(x), "Atanh"},  {cosh(x), "Cosh"},   {sinh(x), "Sinh"},     {tan(x), "Tan"},
        {is_nan(x), "IsNaN"}, {sign(x), "Sign"},   {1 / x, "Reciprocal"}, {elu(x, 1), "Elu"}};
  }();
  const auto found = kNames.find(function);
  return found != kNames.end() ? found->second : "";
}

/// The two operands of `op` on a float and a constant, in that order.
std::optional<std::pair<Expr, Expr>> with_constant(X part, Op op) {
  if (part.op() != op || !is_float(part.dtype())) return std::nullopt;
  for (const size_t side : {1, 0})
    if (part.operand(side).is_constant()) return std::pair(part.operand(1 - side), part.operand(side));
  return std::nullopt;
}

/// The same value in operations that ONNX has, and without a division by zero, which stops its runtimes.
std::optional<Expr> paraphrase(X part) {
  if (part.op() == Op::Expm1) return unary(Op::Tanh, part.operand(0) * 0.5) * (unary(Op::Exp, part.operand(0)) + 1.0);
  if (part.op() == Op::Log1p) {
    // The quotient undoes the rounding of the sum.
    const Expr sum = part.operand(0) + 1.0;
    const Expr corrected = unary(Op::Log, sum) * (part.operand(0) / (sum - 1.0));
    return select(equal(sum, 1.0) | equal(sum, HUGE_VAL), part.operand(0), corrected);
  }
  if (part.op() == Op::Select && part.dtype() == DType::Bool)
    return (part.operand(0) & part.operand(1)) | ((!part.operand(0)) & part.operand(2));
  if (part.op() == Op::Neg && !is_signed(part.dtype())) return !(part.operand(0) - 1);
  return std::nullopt;
}

class Formula {
 public:
  Formula(Scribe& scribe, Names arguments) : scribe_(scribe), arguments_(std::move(arguments)) {}

  Formula(Scribe& scribe, const Node& node, const Index& index)
      : scribe_(scribe), node_(&node), index_(index), axes_(std::ssize(index)) {
    for (int64_t axis = 0; axis < axes_; ++axis) span_axis(index[axis], node.output()->shape()[axis], axes_ - axis);
  }

  Name of(X part) {
    if (const auto known = done_.find(part); known != done_.end()) return known->second;
    Name name = write(part);
    return done_[part] = std::move(name);
  }

  /// With exactly the node's shape.
  Name whole(X element) {
    const Shape& shape = node_->output()->shape();
    Name name = of(element);
    if (whole_.contains(name)) return name;
    return has_reduced_ ? scribe_.reshaped(scribe_.expanded(name, shape), shape) : scribe_.expanded(name, shape);
  }

 private:
  /// Makes a variable the tensor of all its values, along the axis that is `from_end` from the end.
  void span_axis(X variable, X extent, int64_t from_end) {
    if (variable.op() != Op::Symbol) return;
    const Name values = scribe_.add("Range", {scribe_.scalar(0), scribe_.scalar(extent), scribe_.scalar(1)});
    scribe_.bind(variable->name, from_end == 1 ? values : scribe_.reshaped(values, column(extent, from_end)));
  }

  static Shape column(X extent, int64_t rank) {
    Shape shape(rank, 1);
    shape.front() = extent;
    return shape;
  }

  Name write(X part) {
    if (const std::optional<Expr> other = paraphrase(part)) return of(*other);
    if (const std::string_view op = named_function(part); !op.empty()) return scribe_.add(op, {arguments_.at(0)});
    if (std::optional<Name> name = activation(part)) return *std::move(name);
    switch (part.op()) {
      case Op::Constant: return scribe_.scalar(part);
      case Op::Symbol: return scribe_.name_of(part->name);
      case Op::Argument: return arguments_.at(part->slot);
      case Op::Require: return of(part.operand(1));
      case Op::Cast: return convert(part.operand(0), part.dtype());
      case Op::Load: return load(part);
      case Op::Reduce: return reduce(part);
      case Op::Select:
        return narrowed(part,
                        scribe_.add("Where", {of(part.operand(0)), wide(part.operand(1)), wide(part.operand(2))}));
      case Op::Div:
      case Op::Rem:
      case Op::FloorDiv:
      case Op::Mod: return narrowed(part, divide(part));
      default: return apply(part);
    }
  }

  Name wide(X part) { return of(cast(computing_type(part.dtype()), part)); }
  Name narrowed(X part, const Name& result) {
    return scribe_.converted(result, computing_type(part.dtype()), part.dtype());
  }

  /// Floats saturate at the ends of a narrow integer type, which ONNX leaves undefined.
  Name convert(X value, DType to) {
    if (!is_float(value.dtype()) || is_float(to) || to == DType::Bool || bit_width(to) > 16)
      return scribe_.converted(of(value), value.dtype(), to);
    const Expr real = value.dtype() == DType::Float64 ? value : cast(DType::Float32, value);
    const auto end = [&](double side) { return static_cast<double>(saturate(to, side)); };
    return scribe_.converted(of(clamp(real, end(-HUGE_VAL), end(HUGE_VAL))), real.dtype(), to);
  }

  Name apply(X part) {
    const std::string_view op = operator_of(part.op(), part.operand(0).dtype());
    const bool is_logic = op == "Not" || op == "And" || op == "Or" || op == "Xor";
    Names operands;
    for (X operand : part->operands) operands.push_back(is_logic ? of(operand) : wide(operand));
    const Name result = scribe_.add(op, std::move(operands));
    return is_logic || is_comparison(part.op()) ? result : narrowed(part, result);
  }

  std::optional<Name> activation(X part) {
    if (part.dtype() != DType::Float32 && part.dtype() != DType::Float16) return std::nullopt;
    for (const auto& [outer_op, inner_op] : {std::pair(Op::Min, Op::Max), std::pair(Op::Max, Op::Min)}) {
      const auto outer = with_constant(part, outer_op);
      const auto inner = outer ? with_constant(outer->first, inner_op) : std::nullopt;
      if (!inner) continue;
      X low = outer_op == Op::Max ? outer->second : inner->second;
      X high = outer_op == Op::Max ? inner->second : outer->second;
      if (low->real <= high->real) return scribe_.add("Clip", {of(inner->first), of(low), of(high)});
    }
    if (const auto larger = with_constant(part, Op::Max); larger && larger->second->real == 0)
      return scribe_.add("Relu", {of(larger->first)});
    if (part.op() != Op::Select) return std::nullopt;
    X x = part.operand(2);
    const auto scaled = with_constant(part.operand(1), Op::Mul);
    if (!scaled || scaled->first != x || part.operand(0) != less(x, 0)) return std::nullopt;
    return scribe_.add("LeakyRelu", {of(x)}, {{"alpha", scaled->second->real}});
  }

  Name divide(X part) {
    const Name a = wide(part.operand(0));
    if (is_float(part.dtype())) {
      const Names operands{a, wide(part.operand(1))};
      return part.op() == Op::Div ? scribe_.add("Div", operands) : scribe_.add("Mod", operands, {{"fmod", 1}});
    }
    // A model that divides its own tensor by zero is at fault, but a size or a side of a Select may well be zero.
    X divisor = part.operand(1);
    const bool is_safe = divisor.op() == Op::Argument || always(!equal(divisor, 0));
    const Name b = wide(is_safe ? divisor : select(equal(divisor, 0), 1, divisor));
    const bool floors = part.op() == Op::FloorDiv && !always(less_equal(0, part.operand(0)) & less_equal(0, divisor));
    if (part.op() == Op::Mod) return scribe_.add("Mod", {a, b});
    Name quotient = scribe_.add("Div", {floors ? scribe_.add("Sub", {a, scribe_.add("Mod", {a, b})}) : a, b});
    if (part.op() == Op::Rem) return scribe_.add("Sub", {a, scribe_.add("Mul", {quotient, b})});
    if (is_safe) return quotient;
    return scribe_.add("Where", {of(equal(divisor, 0)), wide(Expr::integer(part.dtype(), 0)), quotient});
  }

  /// The variable gets an axis in front of all that are in use, which stays with size 1.
  Name reduce(X part) {
    has_reduced_ = true;
    const int64_t from_end = ++axes_;
    span_axis(part.operand(0), part.operand(1), from_end);
    const auto outer = done_;
    const Name terms = scribe_.expanded(wide(part.operand(2)), column(part.operand(1), from_end));
    done_ = outer;  // Another reduction may have the same variable.
    --axes_;
    const Op op = part->combiner;
    const bool is_logic = part.dtype() == DType::Bool;
    const bool adds = op == Op::Add || (is_logic && (op == Op::Or || op == Op::Max));
    const std::string_view name = adds                        ? "ReduceSum"
                                  : op == Op::Mul || is_logic ? "ReduceProd"
                                  : op == Op::Min             ? "ReduceMin"
                                  : op == Op::Max             ? "ReduceMax"
                                                              : "";
    if (name.empty()) fail(ErrorKind::Unsupported, "{} has no form in standard ONNX", describe(*node_));
    return narrowed(part, scribe_.add(name, {terms, scribe_.integers({-from_end})}));
  }

  Name load(X part) {
    const Value& source = *node_->inputs[part->slot];
    const Name tensor = scribe_.name_of(source);
    X guard = part.operand(0);
    const Index at(part->operands.begin() + 1, part->operands.end());
    if (always(guard))
      if (std::optional<Name> name = load_along_one_axis(source, at)) return *std::move(name);
    const Expr count = product(source.shape());
    const Name flat = source.rank() == 1 ? tensor : scribe_.reshaped(tensor, {count});
    if (always(guard) && always(less(0, count))) return scribe_.add("Gather", {flat, of(flatten(at, source.shape()))});
    // What is not wanted reads a zero at the end.
    const Name padded = scribe_.add("Concat", {flat, scribe_.constant(Tensor(source.dtype(), {1}))}, {{"axis", 0}});
    return scribe_.add("Gather", {padded, of(select(guard, flatten(at, source.shape()), -1))});
  }

  /// Nothing unless the index is the result's own, but for one axis at most.
  std::optional<Name> load_along_one_axis(const Value& source, const Index& at) {
    const Shape& shape = node_->output()->shape();
    if (at.size() != index_.size() || axes_ != std::ssize(index_) || has_reduced_) return std::nullopt;
    Dims others;
    for (int64_t axis = 0; axis < axes_; ++axis)
      if (at[axis] != index_[axis] || source.shape()[axis] != shape[axis]) others.push_back(axis);
    if (others.size() > 1) return std::nullopt;
    Name name = scribe_.name_of(source);
    if (!others.empty()) name = scribe_.add("GatherElements", {name, whole(at[others[0]])}, {{"axis", others[0]}});
    return *whole_.insert(name).first;
  }

  Scribe& scribe_;
  Names arguments_;
  const Node* node_ = nullptr;
  Index index_;
  int64_t axes_ = 0;  ///< The result's, and one for each reduction under way.
  bool has_reduced_ = false;
  std::unordered_map<Expr, Name, ExprHash> done_;
  std::unordered_set<Name> whole_;  ///< Tensors that are known to have the result's shape.
};

}  // namespace

DType computing_type(DType dtype) {
  if (dtype == DType::UInt32) return DType::Int64;
  if (bit_width(dtype) >= 32 || dtype == DType::Float16) return dtype;
  return is_float(dtype) ? DType::Float32 : DType::Int32;
}

Name write_formula(Scribe& scribe, const Expr& formula, const Names& arguments) {
  return Formula(scribe, arguments).of(formula);
}

Name write_elements(Scribe& scribe, const Node& node, const Index& index, const Expr& element) {
  return Formula(scribe, node, index).whole(element);
}

}  // namespace eaves::onnx
