#include "builder/draft/magnitude.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/half.h"
#include "builder/subgraph.h"
#include "ir/scalar.h"

namespace eaves::builder {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Bounds beyond this suggest coordinates or counts, which need more digits than activations do.
constexpr double kLargestActivation = 64;
/// A larger factor could push an ordinary activation out of range.
constexpr double kLargestFactor = kLargestHalf / kLargestActivation;
/// A sum of this few terms, such as an interpolation's, grows no more than an addition does.
constexpr int64_t kFewTerms = 4;

double bound_of(const Magnitude& m) { return std::max(-m.low, m.high); }

Level level_of_bound(double bound) {
  return bound <= kLargestActivation ? Level::Narrow : bound <= kLargestHalf ? Level::Wide : Level::Large;
}

/// Float16 has infinities, so only finite constants count as large.
Magnitude of_number(double number) {
  if (std::isnan(number)) return {Level::Narrow};
  return {std::isinf(number) ? Level::Narrow : level_of_bound(std::abs(number)), number, number};
}

Magnitude either(const Magnitude& a, const Magnitude& b) {
  return {std::max(a.level, b.level), std::min(a.low, b.low), std::max(a.high, b.high)};
}

Magnitude of_tensor(const Tensor& tensor) {
  constexpr int64_t kChunk = 1 << 12;
  std::vector<float> chunk;
  float low = std::numeric_limits<float>::max();
  float high = -low;
  bool all_finite = true;
  for (int64_t first = 0; first < tensor.element_count(); first += kChunk) {
    chunk.resize(std::min(kChunk, tensor.element_count() - first));
    read_floats(tensor, first, chunk);
    for (const float element : chunk) {
      if (element >= low && element <= high) continue;
      if (std::isfinite(element)) {
        low = std::min(low, element);
        high = std::max(high, element);
      } else {
        all_finite = false;
      }
    }
  }
  const Magnitude finite = low <= high ? either(of_number(low), of_number(high)) : of_number(0);
  return all_finite ? finite : Magnitude{finite.level};
}

/// The result of a function that confines its operands, whatever they were.
Magnitude confined(Magnitude m) {
  m.level = std::min(m.level, level_of_bound(bound_of(m)));
  return m;
}

Magnitude negated(const Magnitude& m) { return {m.level, -m.high, -m.low}; }

Magnitude sum(const Magnitude& a, const Magnitude& b) {
  const Level level = std::max(a.level, b.level);
  if (std::isnan(a.low + b.low) || std::isnan(a.high + b.high)) return {level};
  return {level, a.low + b.low, a.high + b.high};
}

Magnitude product(const Magnitude& a, const Magnitude& b) {
  const auto is_large_factor = [](const Magnitude& m) {
    return bound_of(m) > kLargestFactor && bound_of(m) < kInfinity;
  };
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {is_large_factor(a) || is_large_factor(b) ? Level::Large : std::max(a.level, b.level), low, high};
}

Magnitude minimum(const Magnitude& a, const Magnitude& b) {
  // A limit that is not negative cannot make the other operand larger, however large it is itself.
  const Level level = a.low >= 0 && b.low >= 0 ? std::min(a.level, b.level)
                      : b.low >= 0             ? a.level
                      : a.low >= 0             ? b.level
                                               : std::max(a.level, b.level);
  return confined({level, std::min(a.low, b.low), std::min(a.high, b.high)});
}

Magnitude maximum(const Magnitude& a, const Magnitude& b) { return negated(minimum(negated(a), negated(b))); }

Magnitude increasing(Op op, const Magnitude& m, Level level) {
  const double low = apply_real(op, m.low, 0);
  const double high = apply_real(op, m.high, 0);
  return std::isnan(low) || std::isnan(high) ? Magnitude{level} : Magnitude{level, low, high};
}

const Expr& without_casts(const Expr& expr) { return expr.op() == Op::Cast ? without_casts(expr.operand(0)) : expr; }

bool is_sum(const Expr& expr) { return expr.op() == Op::Reduce && expr->combiner == Op::Add; }

/// Interprets the floating-point parts of one node's expression over magnitudes.
class Interpreter {
 public:
  Interpreter(const Node& node, Magnitudes& values) : node_(node), values_(values) {}

  Magnitude of(const Expr& expr) {
    if (const auto found = known_.find(expr); found != known_.end()) return found->second;
    Magnitude result = derive(expr);
    if (bound_of(result) <= kLargestHalf) result.level = std::min(result.level, Level::Wide);
    return known_[expr] = result;
  }

 private:
  Magnitude derive(const Expr& expr) {
    if (expr.is_constant()) return of_number(expr->real);
    // Where a node combines several elements, what it derives from their indices are weights.
    if (!expr->reads_data && !node_.inputs.empty() && !node_.has(Trait::Elementwise)) return {Level::Narrow};
    switch (expr.op()) {
      case Op::Load: return values_.of(*node_.inputs[expr->slot]);
      case Op::Require: return of(expr.operand(1));
      case Op::Select: return either(branch(expr, true), branch(expr, false));
      case Op::Cast: return of_cast(expr);
      case Op::Reduce: return of_reduction(expr);
      default: return is_unary(expr.op()) ? of_unary(expr.op(), of(expr.operand(0))) : of_binary(expr);
    }
  }

  /// One side of a Select, knowing what its condition says: so ELU's exponential is seen to be small.
  Magnitude branch(const Expr& select, bool holds) {
    const Expr& condition = select.operand(0);
    const Expr& side = select.operand(holds ? 1 : 2);
    const bool orders_floats =
        (condition.op() == Op::Less || condition.op() == Op::LessEqual) && is_float(condition.operand(0).dtype());
    if (!orders_floats || !condition->reads_data) return of(side);

    const Expr& smaller = condition.operand(holds ? 0 : 1);
    const Expr& larger = condition.operand(holds ? 1 : 0);
    Magnitude below = of(smaller);
    Magnitude above = of(larger);
    below.high = std::min(below.high, above.high);
    above.low = std::max(above.low, below.low);
    Interpreter informed(node_, values_);
    informed.known_ = {{smaller, below}, {larger, above}};
    return informed.of(side);
  }

  Magnitude of_cast(const Expr& cast) {
    const Expr& operand = cast.operand(0);
    if (operand.op() == Op::Load && values_.is_quantized(*node_.inputs[operand->slot])) return {Level::Narrow};
    if (!is_float(operand.dtype()))
      return {Level::Large, static_cast<double>(operand->range.min), static_cast<double>(operand->range.max)};
    // A model that changes its own precision does so for a reason.
    Magnitude result = of(operand);
    result.level = cast.dtype() == DType::Float16 ? Level::Wide : std::max(result.level, Level::Wide);
    return result;
  }

  Magnitude of_reduction(const Expr& reduction) {
    const Magnitude term = of(reduction.operand(2));
    if (reduction->combiner == Op::Min || reduction->combiner == Op::Max) return term;
    return {is_sum(reduction) && reduction.operand(1)->range.max <= kFewTerms ? term.level : Level::Large};
  }

  static Magnitude of_unary(Op op, const Magnitude& a) {
    switch (op) {
      case Op::Neg: return negated(a);
      case Op::Abs: return {a.level, 0, bound_of(a)};
      case Op::Sin:
      case Op::Cos: return {Level::Narrow, -1, 1};
      case Op::Tanh:
      case Op::Sigmoid:
      case Op::Erf: return increasing(op, a, Level::Narrow);
      case Op::Exp: return increasing(op, a, Level::Large);
      case Op::Expm1: return confined(increasing(op, a, Level::Large));
      case Op::Sqrt:
      case Op::Log:
      case Op::Log1p: return increasing(op, a, Level::Wide);
      default: return increasing(op, a, std::max(a.level, Level::Wide));  // Rounding, which makes counts.
    }
  }

  Magnitude of_binary(const Expr& expr) {
    const Magnitude a = of(expr.operand(0));
    const Magnitude b = of(expr.operand(1));
    switch (expr.op()) {
      case Op::Add: return sum(a, b);
      case Op::Sub: return sum(a, negated(b));
      case Op::Min: return minimum(a, b);
      case Op::Max: return maximum(a, b);
      case Op::Mul:
        if (expr.operand(0) == expr.operand(1)) return {Level::Large, 0, bound_of(a) * bound_of(a)};
        return product(a, b);
      case Op::Div: return of_quotient(expr.operand(0), expr.operand(1));
      case Op::Pow: return {b.high <= 1 ? Level::Wide : Level::Large};
      default: return {std::max({a.level, b.level, Level::Wide})};
    }
  }

  Magnitude of_quotient(const Expr& dividend, const Expr& divisor) {
    if (divisor->reads_data) return {Level::Wide};  // A normalisation.
    if (const Expr* term = &without_casts(dividend); is_sum(*term)) {
      while (is_sum(*term)) term = &without_casts(term->operand(2));
      if (is_float(term->dtype())) return {of(*term).level};  // A mean.
    }
    if (divisor.is_constant()) return product(of(dividend), of_number(1 / divisor->real));
    return {std::max(of(dividend).level, of(divisor).level)};
  }

  const Node& node_;
  Magnitudes& values_;
  std::unordered_map<Expr, Magnitude, ExprHash> known_;
};

}  // namespace

Magnitude Magnitudes::of(const Value& value) {
  const auto [entry, is_new] = known_.try_emplace(&value);
  if (is_new && value.constant) entry->second = of_tensor(*value.constant);
  return entry->second;
}

void Magnitudes::infer(const Node& node) {
  if (std::ranges::none_of(node.outputs, [](const Value* result) { return is_float(result->dtype()); })) return;
  if (node.has(Trait::Contraction)) {
    set(*node.output(), of_contraction(node));
  } else if (node.has(Trait::Movement)) {
    for (const Value* result : node.outputs) set(*result, of_any_operand(node));
  } else if (node.primitive->element != nullptr) {
    set(*node.output(), Interpreter(node, *this).of(element_of(node, index_variables("%i", node.output()->shape()))));
  } else if (node.primitive->decompose != nullptr) {
    infer_from_parts(node);
  } else {
    for (const Value* result : node.outputs) set(*result, {std::max(of_any_operand(node).level, Level::Wide)});
  }
}

Magnitude Magnitudes::of_contraction(const Node& node) {
  return {of_any_operand(node).level == Level::Large ? Level::Large : Level::Narrow};
}

Magnitude Magnitudes::of_any_operand(const Node& node) {
  Magnitude any = of_number(0);
  for (const Value* operand : node.inputs)
    if (is_float(operand->dtype())) any = either(any, of(*operand));
  return any;
}

void Magnitudes::infer_from_parts(const Node& node) {
  const Graph parts = decomposition_of(node);
  const std::vector<const Value*> operands = variable_inputs(match_of(node));
  Magnitudes inside;
  for (size_t i = 0; i < operands.size(); ++i) inside.set(*parts.inputs()[i], of(*operands[i]));
  for (const Node* part : parts.nodes()) inside.infer(*part);
  for (size_t i = 0; i < node.outputs.size(); ++i) set(*node.outputs[i], inside.of(*parts.outputs()[i].value));
}

}  // namespace eaves::builder
