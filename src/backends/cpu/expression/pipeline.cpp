#include "backends/cpu/expression/pipeline.h"

#include <algorithm>
#include <cmath>

namespace eaves::cpu {
namespace {

using Kind = Stage::Kind;

bool has_argument(const Expr& expr) {
  bool found = false;
  visit(expr, [&](const Expr& part) { found |= part.op() == Op::Argument; });
  return found;
}

std::optional<float> scalar_of(const Expr& expr) {
  if (!expr.is_constant() || expr.dtype() != DType::Float32) return std::nullopt;
  const auto value = static_cast<float>(expr->real);
  return std::isnan(value) || std::fpclassify(value) == FP_SUBNORMAL ? std::nullopt : std::optional(value);
}

/// Whether sums of a few such numbers are exact.
bool is_small_integer(float value) { return value == std::round(value) && std::abs(value) <= 1 << 16; }

}  // namespace

/// Roundings, bounds and zero points come in runs, which are gathered into one of each before they become stages.
class PipedFormula::Compiler {
 public:
  explicit Compiler(const Formula& formula) : formula_(formula) {}

  std::optional<PipedFormula> compile() && {
    const std::optional<Expr> pitch = formula_.pitch_of(formula_.position);
    if (!pitch || !follow(formula_.value)) return std::nullopt;
    result_.pitch_ = *pitch;
    result_.pipeline_.dtype = formula_.value.dtype();
    if (is_byte(formula_.value.dtype())) {
      // The store rounds, adds the zero point, and saturates below.
      result_.pipeline_.zero = static_cast<int32_t>(pending_.shift);
      if (pending_.shift >= 0 && pending_.low + pending_.shift <= lowest_of(formula_.value.dtype()))
        pending_.low = -kInfinity;
      pending_ = {.low = pending_.low, .high = pending_.high};
    }
    flush();
    return std::move(result_);
  }

 private:
  /// What is still to be done to the last stage's result: clamp(round(it), low, high) + shift.
  struct Pending {
    bool rounds = false;
    float low = -kInfinity, high = kInfinity;
    float shift = 0;
  };

  static float lowest_of(DType dtype) { return dtype == DType::Int8 ? -128 : 0; }

  /// Adds the stages that compute `value`, if there are such.
  bool follow(const Expr& value) {
    if (value.op() == Op::Cast) return follow_cast(value);
    if (value.dtype() != DType::Float32) return false;
    if (value.op() == Op::Argument) {
      may_be_nan_ = true;
      return true;
    }
    if (value.op() == Op::Round) {
      if (!follow(value.operand(0))) return false;
      // Whole bounds may as well come after the rounding.
      if (pending_.low != std::round(pending_.low) || pending_.high != std::round(pending_.high)) flush();
      pending_.rounds |= !std::exchange(is_whole_, true);
      return true;
    }
    if (!is_binary(value.op())) return false;
    const size_t side = has_argument(value.operand(0)) ? 0 : 1;
    if (side == 1 && (value.op() == Op::Sub || value.op() == Op::Div)) return false;
    const Expr& operand = value.operand(1 - side);
    if (has_argument(operand) || !follow(value.operand(side))) return false;
    if (const std::optional<float> scalar = scalar_of(operand)) return combine(value.op(), *scalar);
    return combine_by_column(value.op(), operand) || (value.op() == Op::Add && add_matrix(operand));
  }

  bool follow_cast(const Expr& cast) {
    const Expr& from = cast.operand(0);
    if (cast.dtype() == DType::Float32 && from.op() == Op::Argument) {
      result_.pipeline_.takes_integers = true;
      return true;
    }
    if (cast.dtype() == DType::Float32) return is_byte(from.dtype()) && follow(from);
    if (!is_byte(cast.dtype()) || !follow(from) || from.dtype() != DType::Float32 || !is_whole_) return false;
    if (std::exchange(may_be_nan_, false)) {
      // Without a zero point, the rest of the run leaves a zero as it is.
      if (pending_.shift != 0 || pending_.low > 0 || pending_.high < 0) flush();
      emit({Kind::ZeroNan});
    }
    return combine(Op::Max, lowest_of(cast.dtype())) && combine(Op::Min, lowest_of(cast.dtype()) + 255);
  }

  bool combine(Op op, float scalar) {
    if (op == Op::Sub) return combine(Op::Add, -scalar);
    const bool is_bound = op == Op::Max || op == Op::Min;
    const bool keeps_whole = is_whole_ && is_small_integer(scalar) && (is_bound || op == Op::Add);
    if (!keeps_whole && (!is_bound || is_whole_)) flush();
    is_whole_ = keeps_whole;
    if (is_bound) {
      for (float* bound : {&pending_.low, &pending_.high})
        *bound = op == Op::Max ? std::max(*bound, scalar - pending_.shift) : std::min(*bound, scalar - pending_.shift);
    } else if (keeps_whole) {
      pending_.shift += scalar;
    } else if (const std::optional<Kind> kind = arithmetic_for(op)) {
      may_be_nan_ |= scalar == 0 || std::isinf(scalar);
      emit({.kind = *kind, .scalar = scalar});
    } else {
      return false;
    }
    return true;
  }

  static std::optional<Kind> arithmetic_for(Op op) {
    switch (op) {
      case Op::Add: return Kind::Add;
      case Op::Mul: return Kind::Multiply;
      case Op::Div: return Kind::Divide;
      default: return std::nullopt;
    }
  }

  /// The pitch of a load whose rows are contiguous.
  std::optional<Expr> pitch_of(const Expr& load) const {
    return load.op() == Op::Load && always(load.operand(0)) ? formula_.pitch_of(load.operand(1)) : std::nullopt;
  }

  /// Such operands are a layer's scales and biases, which are taken to be finite.
  bool combine_by_column(Op op, const Expr& operand) {
    const std::optional<Kind> kind = arithmetic_for(op);
    if (!kind || pitch_of(operand) != Expr(0)) return false;
    flush();
    is_whole_ = false;
    may_be_nan_ |= op == Op::Div;
    emit({*kind}, {operand->slot, 0});
    return true;
  }

  /// Of a term (float(load) + shift) * scale, in which all but the load may be missing.
  bool add_matrix(Expr term) {
    const auto peel_scalar = [&](Op op) {
      const std::optional<Expr> found = peel(term, op, [](const Expr& side) { return scalar_of(side).has_value(); });
      return found ? scalar_of(*found) : std::nullopt;
    };
    Stage stage{.scalar = peel_scalar(Op::Mul).value_or(1), .shift = peel_scalar(Op::Add).value_or(0)};
    if (stage.shift == 0 && term.op() == Op::Sub && scalar_of(term.operand(1))) {
      stage.shift = -static_cast<float>(term.operand(1)->real);
      term = Expr(term.operand(0));
    }
    if (term.op() == Op::Cast && is_byte(term.operand(0).dtype())) term = Expr(term.operand(0));
    const std::optional<Expr> pitch = pitch_of(term);
    if (!pitch) return false;
    const DType dtype = term.dtype();
    stage.kind = dtype == DType::UInt8 ? Kind::AddUInt8s : dtype == DType::Int8 ? Kind::AddInt8s : Kind::AddFloats;
    flush();
    is_whole_ = false;
    may_be_nan_ |= dtype == DType::Float32;
    emit(stage, {term->slot, *pitch});
    return true;
  }

  void flush() {
    const auto [rounds, low, high, shift] = std::exchange(pending_, {});
    if (rounds) emit({Kind::Round});
    if (low != -kInfinity) emit({.kind = Kind::AtLeast, .scalar = low});
    if (high != kInfinity) emit({.kind = Kind::AtMost, .scalar = high});
    if (shift != 0) emit({.kind = Kind::Add, .scalar = shift});
  }

  void emit(const Stage& stage, Source source = {}) {
    result_.stages_.push_back(stage);
    result_.sources_.push_back(std::move(source));
  }

  const Formula& formula_;
  PipedFormula result_;
  Pending pending_;
  bool is_whole_ = false;  ///< Of the value so far, with what is pending.
  bool may_be_nan_ = false;
};

std::optional<PipedFormula> PipedFormula::of(const Formula& formula) { return Compiler(formula).compile(); }

void PipedFormula::bind(const Call& call) {
  for (size_t i = 0; i < stages_.size(); ++i) {
    if (sources_[i].slot < 0) continue;
    stages_[i].data = call.inputs[sources_[i].slot];
    stages_[i].pitch = evaluate(sources_[i].pitch, call.sizes);
  }
  pipeline_.stages = stages_.data();
  pipeline_.count = std::ssize(stages_);
  pipeline_.out = call.output;
  pipeline_.pitch = evaluate(pitch_, call.sizes);
}

}  // namespace eaves::cpu
