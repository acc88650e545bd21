#include "backends/cpu/expression/pipeline.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "backends/cpu/expression/table.h"

namespace eaves::cpu {
namespace {

using Kind = Stage::Kind;

bool has_argument(const Expr& expr) {
  bool found = false;
  visit(expr, [&](const Expr& part) { found |= part.op() == Op::Argument; });
  return found;
}

bool contains(const Expr& whole, const Expr& part) {
  bool found = false;
  visit(whole, [&](const Expr& each) { found |= each == part; });
  return found;
}

/// `slope` times x where that is negative, and x elsewhere.
struct Leak {
  Expr x, slope;

  static std::optional<Leak> of(const Expr& value) {
    if (value.op() != Op::Select) return std::nullopt;
    const Expr& x = value.operand(2);
    Expr slope = value.operand(1);
    const bool leaks = value.operand(0) == less(x, 0) && peel(slope, Op::Mul, [&](const Expr& a) { return a == x; });
    return leaks && !has_argument(slope) ? std::optional(Leak{x, slope}) : std::nullopt;
  }
};

/// The floats that several operations read.
std::vector<Expr> forks_of(const Expr& value) {
  std::unordered_map<Expr, int, ExprHash> readers;
  visit(value, [&](const Expr& part) {
    for (const Expr& operand : part->operands) ++readers[operand];
    if (const std::optional<Leak> leak = Leak::of(part)) readers[leak->x] -= 2;  // One stage reads it for all three.
  });
  std::vector<Expr> forks;
  for (const auto& [part, count] : readers)
    if (count > 1 && part.dtype() == DType::Float32) forks.push_back(part);
  return forks;
}

/// Whether sums of a few such numbers are exact.
bool is_small_integer(float value) { return value == std::round(value) && std::abs(value) <= 1 << 16; }

}  // namespace

/// Roundings, bounds and zero points come in runs, which are gathered into one of each before they become stages.
class PipedFormula::Compiler {
 public:
  /// Without `takes_curves`, a function, a leak or a fork is accepted only within a table.
  Compiler(const Formula& formula, bool sums_bytes, bool takes_curves, const Kernels& kernels)
      : formula_(formula), sums_bytes_(sums_bytes), takes_curves_(takes_curves), kernels_(kernels) {}

  std::optional<PipedFormula> compile() && {
    const std::optional<Expr> pitch = formula_.pitch_of(formula_.position);
    const DType dtype = formula_.value.dtype();
    const Expr value = transform(formula_.value, power_as_products);
    if (takes_curves_) forks_ = forks_of(value);
    if (!pitch || !follow(value)) return std::nullopt;
    result_.pitch_ = *pitch;
    result_.pipeline_.dtype = dtype;
    if (is_byte(dtype)) result_.pipeline_.zero = static_cast<int32_t>(leave_to_packing(lowest_byte(dtype)));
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

  /// Packing rounds, adds a zero point, which this returns, and saturates at `lowest`.
  float leave_to_packing(float lowest) {
    const Pending all = pending_;
    const bool saturates_alike = all.shift >= 0 && all.low + all.shift <= lowest;
    pending_ = {.low = saturates_alike ? -kInfinity : all.low, .high = all.high};
    return all.shift;
  }

  bool start_from(const Expr& argument) {
    if (!kept_.empty()) return false;
    result_ = {};
    result_.pipeline_.from = argument.dtype();
    pending_ = {};
    is_whole_ = is_byte(argument.dtype());
    may_be_nan_ = argument.dtype() == DType::Float32 && !sums_bytes_;
    return true;
  }

  /// A model that finds its zero points as it runs corrects its sums for them as integers.
  bool start_from_integers(Expr sums) {
    const std::optional<Expr> offsets = peel(sums, Op::Add, std::not_fn(has_argument));
    std::optional<Source> source = offsets ? by_column(*offsets) : Source();
    if (sums.op() != Op::Argument || !source || !start_from(sums)) return false;
    result_.offsets_ = std::move(*source);
    return true;
  }

  /// Makes the stages those that compute `value`, if there are such.
  bool follow(const Expr& value) {
    if (is_byte(value.dtype()))
      return value.op() == Op::Argument ? start_from(value) : follow_rounding(value) || follow_table(value);
    if (value.dtype() != DType::Float32) return false;
    if (const std::optional<int> place = place_of(value)) return recall(*place);
    return follow_float(value) && (std::ranges::find(forks_, value) == forks_.end() || keep(value));
  }

  bool follow_float(const Expr& value) {
    if (value.op() == Op::Argument) return start_from(value);
    if (value.op() == Op::Cast) {
      const Expr& from = value.operand(0);
      if (from.dtype() == DType::Int32) return start_from_integers(from);
      return is_byte(from.dtype()) && follow(from);
    }
    if (value.op() == Op::Round) {
      if (!follow(value.operand(0))) return false;
      // Whole bounds may as well come after the rounding.
      if (pending_.low != std::round(pending_.low) || pending_.high != std::round(pending_.high)) flush();
      pending_.rounds |= !std::exchange(is_whole_, true);
      return true;
    }
    if (const std::optional<Leak> leak = Leak::of(value))
      return takes_curves_ && follow(leak->x) && combine_with(Kind::MultiplyNegatives, leak->slope);
    if (value->operands.size() == 1) return takes_curves_ && follow_function(value);
    if (!is_binary(value.op())) return false;
    if (std::ranges::all_of(value->operands, has_argument)) return takes_curves_ && follow_join(value);
    const size_t side = has_argument(value.operand(0)) ? 0 : 1;
    if (side == 1 && (value.op() == Op::Sub || value.op() == Op::Div)) return false;
    const Expr& operand = value.operand(1 - side);
    if (!follow(value.operand(side))) return false;
    if (const std::optional<float> scalar = plain_number_of(operand)) return combine(value.op(), *scalar);
    if (const std::optional<Kind> kind = arithmetic_for(value.op()); kind && combine_with(*kind, operand)) return true;
    return value.op() == Op::Add ? add_matrix(operand) : value.op() == Op::Mul && multiply_by_matrix(operand);
  }

  bool follow_function(const Expr& value) {
    const VectorFunction function = kernels_.function_for(value.op());
    if (function == nullptr || !follow(value.operand(0))) return false;
    emit_arithmetic({.kind = Kind::Apply, .function = function});
    return true;
  }

  /// A sum or a product of two chains. The first waits while the second is computed.
  bool follow_join(const Expr& value) {
    if (value.op() != Op::Add && value.op() != Op::Mul) return false;
    const size_t side = contains(value.operand(0), value.operand(1)) ? 1 : 0;
    const Expr& first = value.operand(side);
    if (!place_of(first) && !(follow(first) && keep(first))) return false;
    if (!follow(value.operand(1 - side))) return false;
    const Kind kind = value.op() == Op::Add ? Kind::AddKept : Kind::MultiplyByKept;
    emit_arithmetic({.kind = kind, .kept = place_of(first).value()});
    return true;
  }

  std::optional<int> place_of(const Expr& value) const {
    const auto found = std::ranges::find(kept_, value);
    return found != kept_.end() ? std::optional(static_cast<int>(found - kept_.begin())) : std::nullopt;
  }

  /// `value` is what the stages compute so far.
  bool keep(const Expr& value) {
    if (place_of(value)) return true;
    if (kept_.size() == kMostKept) return false;
    flush();
    emit({.kind = Kind::Keep, .kept = static_cast<int>(kept_.size())});
    kept_.push_back(value);
    return true;
  }

  bool recall(int place) {
    const Stage& last = result_.stages_.back();
    pending_ = {};
    if (last.kind != Kind::Keep || last.kept != place) emit({.kind = Kind::Recall, .kept = place});
    is_whole_ = false;
    may_be_nan_ = true;
    return true;
  }

  bool follow_table(const Expr& value) {
    std::optional<Table> table = Table::of(value, kernels_);
    if (!table || !follow(table->index)) return false;
    pending_.shift -= lowest_byte(table->index.dtype());
    const float zero = leave_to_packing(0);
    flush();
    emit({.kind = Kind::LookUp, .shift = zero}, {.table = std::move(table->entries)});
    pending_.shift = lowest_byte(value.dtype());
    return true;
  }

  bool follow_rounding(const Expr& cast) {
    if (cast.op() != Op::Cast || cast.operand(0).dtype() != DType::Float32 || !follow(cast.operand(0)) || !is_whole_)
      return false;
    if (std::exchange(may_be_nan_, false)) {
      // Without a zero point, the rest of the run leaves a zero as it is.
      if (pending_.shift != 0 || pending_.low > 0 || pending_.high < 0) flush();
      emit({Kind::ZeroNan});
    }
    return combine(Op::Max, lowest_byte(cast.dtype())) && combine(Op::Min, lowest_byte(cast.dtype()) + 255);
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

  /// For an operand that is the same in every row.
  std::optional<Source> by_column(const Expr& operand) const {
    if (pitch_of(operand) == Expr(0)) return Source{operand->slot};
    const std::span rows = std::span(formula_.variables).first(formula_.variables.size() - 1);
    const auto changes_it = [&](const Expr& row) { return !row.is_constant() && mentions(operand, row->name); };
    if (std::ranges::all_of(rows, &Expr::is_constant) || std::ranges::any_of(rows, changes_it)) return std::nullopt;
    const Expr& column = formula_.variables.back();
    return Source{.program = cpu::compile({operand, column, {column}, {formula_.extents.back()}}, kernels_)};
  }

  /// With a number, or an operand for each column.
  bool combine_with(Kind kind, const Expr& operand) {
    const std::optional<float> scalar = plain_number_of(operand);
    std::optional<Source> source = scalar ? Source() : by_column(operand);
    if (!source) return false;
    flush();
    is_whole_ = false;
    may_be_nan_ |= (kind != Kind::Add && kind != Kind::Multiply) || !sums_bytes_ || source->program;
    emit({.kind = kind, .scalar = scalar.value_or(0)}, std::move(*source));
    return true;
  }

  bool multiply_by_matrix(const Expr& factor) {
    const std::optional<Expr> pitch = pitch_of(factor);
    if (pitch) emit_arithmetic({Kind::MultiplyByFloats}, {factor->slot, *pitch});
    return pitch.has_value();
  }

  bool add_matrix(Expr term) {
    const Widening widening = peel_widening(term);
    Stage stage{.scalar = widening.scale, .shift = widening.shift};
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

  void emit(const Stage& stage, Source source = Source()) {
    result_.stages_.push_back(stage);
    result_.sources_.push_back(std::move(source));
  }

  /// For a stage that may give any float.
  void emit_arithmetic(const Stage& stage, Source source = Source()) {
    flush();
    is_whole_ = false;
    may_be_nan_ = true;
    emit(stage, std::move(source));
  }

  const Formula& formula_;
  bool sums_bytes_, takes_curves_;
  const Kernels& kernels_;
  PipedFormula result_;
  std::vector<Expr> forks_;
  std::vector<Expr> kept_;  ///< By place.
  Pending pending_;
  bool is_whole_ = false;  ///< Of the value so far, with what is pending.
  bool may_be_nan_ = false;
};

std::optional<PipedFormula> PipedFormula::of(const Formula& formula, bool sums_bytes, const Kernels& kernels) {
  // Where a table can stand for a curve, it is faster.
  std::optional<PipedFormula> plain = Compiler(formula, sums_bytes, false, kernels).compile();
  return plain ? std::move(plain) : Compiler(formula, sums_bytes, true, kernels).compile();
}

const void* PipedFormula::Source::bind(const Call& call) {
  if (!program) return slot >= 0 ? static_cast<const void*>(call.inputs[slot]) : table.empty() ? nullptr : table.data();
  row.resize(evaluate(program->extents.back(), call.sizes));
  cpu::run(*program, {call.kernels, call.inputs, reinterpret_cast<std::byte*>(row.data()), call.sizes, call.fault},
           {0, 1, 0, std::ssize(row)});
  return row.data();
}

void PipedFormula::bind(const Call& call) {
  for (size_t i = 0; i < stages_.size(); ++i) {
    stages_[i].data = sources_[i].bind(call);
    stages_[i].pitch = evaluate(sources_[i].pitch, call.sizes);
  }
  pipeline_.offsets = static_cast<const int32_t*>(offsets_.bind(call));
  pipeline_.stages = stages_.data();
  pipeline_.count = std::ssize(stages_);
  pipeline_.out = call.output;
  pipeline_.pitch = evaluate(pitch_, call.sizes);
}

}  // namespace eaves::cpu
