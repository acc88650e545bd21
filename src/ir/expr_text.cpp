// The names of operations, and expressions as text.
#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/text.h"
#include "ir/expr.h"

namespace eaves {
namespace {

constexpr std::array<std::string_view, static_cast<size_t>(Op::LessEqual) + 1> kNames = {
    "constant", "symbol",  "argument", "load", "reduce", "require", "select", "cast",      "neg",       "abs", "not",
    "floor",    "ceil",    "round",    "sqrt", "exp",    "expm1",   "log",    "log1p",     "sin",       "cos", "atan",
    "tanh",     "sigmoid", "erf",      "add",  "sub",    "mul",     "div",    "rem",       "floor_div", "mod", "pow",
    "min",      "max",     "and",      "or",   "xor",    "equal",   "less",   "less_equal"};
static_assert(kNames.back() == "less_equal");

const char* infix_of(Op op) {
  switch (op) {
    case Op::Add: return " + ";
    case Op::Sub: return " - ";
    case Op::Mul: return " * ";
    case Op::Div: return " / ";
    case Op::FloorDiv: return " // ";
    case Op::Mod: return " % ";
    case Op::Equal: return " == ";
    case Op::Less: return " < ";
    case Op::LessEqual: return " <= ";
    default: return nullptr;
  }
}

/// Writes a long subexpression out once, as "$1:(...)", and refers to it as "$1" from then on.
class Printer {
 public:
  std::string print(const Expr& expr, bool nested = false) {
    if (const auto found = labels_.find(expr); found != labels_.end()) return text("${}", found->second);
    const std::string spelled = spell(expr);
    if (nested && spelled.size() > kLongestRepeated)
      return text("${}:({})", labels_.emplace(expr, labels_.size()).first->second, spelled);
    return nested && infix_of(expr.op()) != nullptr ? text("({})", spelled) : spelled;
  }

 private:
  static constexpr size_t kLongestRepeated = 120;

  std::string spell(const Expr& expr) {
    const std::string_view dtype = to_string(expr.dtype());
    const auto operands = [&](std::string_view separator) {
      return join(expr->operands, separator, [&](const Expr& operand) { return print(operand, true); });
    };
    if (const char* infix = infix_of(expr.op())) return operands(infix);
    switch (expr.op()) {
      case Op::Constant:
        if (is_float(expr.dtype())) return text("{}({})", dtype, expr->real);
        return expr.dtype() == DType::Int64 ? text("{}", expr->integer) : text("{}({})", dtype, expr->integer);
      case Op::Symbol: return expr->name;
      case Op::Argument: return text("x{}:{}", expr->slot, dtype);
      case Op::Load: return text("load{}:{}({})", expr->slot, dtype, operands(", "));
      case Op::Reduce: return text("reduce_{}({})", to_string(expr->combiner), operands(", "));
      case Op::Cast: return text("{}({})", dtype, operands(", "));
      default: return text("{}({})", to_string(expr.op()), operands(", "));
    }
  }

  std::unordered_map<Expr, size_t, ExprHash> labels_;
};

}  // namespace

std::string_view to_string(Op op) { return kNames.at(static_cast<size_t>(op)); }

std::optional<Op> parse_op(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  return found == kNames.end() ? std::nullopt : std::optional(static_cast<Op>(found - kNames.begin()));
}

std::string to_string(const Expr& expr) { return Printer().print(expr); }

}  // namespace eaves
