// Traversing, rewriting and evaluating expressions.
#include <array>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "ir/scalar.h"

namespace eaves {
namespace {

/// Memory for the table of one walk. That of a usual expression fits on the stack.
struct Scratch {
  std::array<std::byte, 8192> start;
  std::pmr::monotonic_buffer_resource memory{start.data(), start.size()};
};

void visit_once(const Expr& expr, const std::function<void(const Expr&)>& visitor,
                std::pmr::unordered_set<Expr, ExprHash>& seen) {
  if (!seen.insert(expr).second) return;
  for (const Expr& operand : expr->operands) visit_once(operand, visitor, seen);
  visitor(expr);
}

Expr transform_once(const Expr& expr, const std::function<Expr(const Expr&)>& replace,
                    std::pmr::unordered_map<const ExprNode*, Expr>& done) {
  if (const auto found = done.find(&*expr); found != done.end()) return found->second;
  std::vector<Expr> operands;
  bool changed = false;
  for (const Expr& operand : expr->operands) {
    operands.push_back(transform_once(operand, replace, done));
    changed |= &*operands.back() != &*operand;
  }
  return done.emplace(&*expr, replace(changed ? with_operands(*expr, operands) : expr)).first->second;
}

/// Each layer's size may mention the one before several times, so a deep one takes exponential time unless its parts
/// are remembered. Most sizes are shallow, and faster without that.
class SizeEvaluator {
 public:
  explicit SizeEvaluator(const Bindings& symbols) : symbols_(symbols) {}

  Scalar value_of(const Expr& expr) {
    if (expr->operands.empty() || ++operations_ <= kMostForgotten) return compute(expr);
    if (!table_) table_.emplace(kMostForgotten);
    if (const auto found = table_->values.find(expr->hash); found != table_->values.end()) return found->second;
    const Scalar value = compute(expr);
    table_->values.emplace(expr->hash, value);
    return value;
  }

 private:
  static constexpr int64_t kMostForgotten = 64;

  struct Table {
    explicit Table(size_t buckets) : values(buckets, &scratch.memory) {}
    Scratch scratch;
    std::pmr::unordered_map<uint64_t, Scalar> values;
  };

  Scalar compute(const Expr& expr) {
    const auto operand = [&](size_t position) { return value_of(expr.operand(position)); };
    switch (expr.op()) {
      case Op::Constant: return is_float(expr.dtype()) ? Scalar{.real = expr->real} : Scalar{.integer = expr->integer};
      case Op::Symbol: {
        const auto found = symbols_.find(expr->name);
        if (found == symbols_.end()) broken(text("the size '{}' has no value", expr->name));
        return {.integer = found->second};
      }
      case Op::Require:
        if (operand(0).integer == 0)
          fail(ErrorKind::BadInput, "the inputs' sizes do not fit the model, which needs {}",
               to_string(expr.operand(0)));
        return operand(1);
      case Op::Select: return operand(operand(0).integer != 0 ? 1 : 2);
      case Op::Cast: return convert(expr.operand(0).dtype(), expr.dtype(), operand(0));
      case Op::Argument:
      case Op::Load:
      case Op::Reduce: broken("a size reads no data");
      default: {
        const Scalar a = operand(0);
        return apply(expr.op(), expr.operand(0).dtype(), a, is_binary(expr.op()) ? operand(1) : a);
      }
    }
  }

  const Bindings& symbols_;
  int64_t operations_ = 0;
  std::optional<Table> table_;
};

}  // namespace

void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor) {
  if (expr->operands.empty()) return visitor(expr);
  Scratch scratch;
  std::pmr::unordered_set<Expr, ExprHash> seen(&scratch.memory);
  visit_once(expr, visitor, seen);
}

Expr transform(const Expr& expr, const std::function<Expr(const Expr&)>& replace) {
  Scratch scratch;
  std::pmr::unordered_map<const ExprNode*, Expr> done(&scratch.memory);
  return transform_once(expr, replace, done);
}

Expr substitute(const Expr& expr, const Substitution& symbols) {
  if (symbols.empty() || expr.is_constant()) return expr;
  return transform(expr, [&](const Expr& part) {
    const auto found = part.op() == Op::Symbol ? symbols.find(part->name) : symbols.end();
    return found == symbols.end() ? part : found->second;
  });
}

bool mentions(const Expr& expr, std::string_view symbol) {
  bool found = false;
  visit(expr, [&](const Expr& part) { found |= part.op() == Op::Symbol && part->name == symbol; });
  return found;
}

int64_t evaluate(const Expr& expr, const Bindings& symbols) { return SizeEvaluator(symbols).value_of(expr).integer; }

}  // namespace eaves
