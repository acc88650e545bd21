#include "backends/cpu/expression/program.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "base/fail.h"

namespace eaves::cpu {
namespace {

using Kind = Instruction::Kind;

Scalar scalar_of(const Expr& constant) {
  return is_float(constant.dtype()) ? Scalar{.real = constant->real} : Scalar{.integer = constant->integer};
}

bool is_arithmetic(Op op) {
  using enum Op;
  constexpr std::array kArithmetic{Add, Sub, Mul, Div, Sqrt, Exp, Sigmoid, Tanh, Erf};
  return std::ranges::find(kArithmetic, op) != kArithmetic.end();
}

/// The form of an element that differs from column to column. Floats hold halves and bytes exactly.
Form form_for(DType dtype) {
  return dtype == DType::Float32 || dtype == DType::Int32 || is_half(dtype) || is_byte(dtype) ? Form::Float
                                                                                              : Form::Wide;
}

/// Whether it gives the same on floats that hold bytes as on those bytes.
bool only_picks(Op op) { return op == Op::Select || op == Op::Min || op == Op::Max || is_comparison(op); }

/// Whether it is an Int64 that a float holds exactly, as a position along an axis mostly is.
bool is_small_index(const Expr& expr) {
  constexpr int64_t kMost = 1 << 24;
  return expr.dtype() == DType::Int64 && expr->range.min >= -kMost && expr->range.max <= kMost;
}

bool is_logic(Op op) { return op == Op::Not || op == Op::And || op == Op::Or; }

/// Such a formula means to work with them, as a cast to the smallest powers of two does.
bool names_a_denormal(const Expr& formula) {
  bool found = false;
  visit(formula, [&](const Expr& part) {
    found |= part.is_constant() && part->real != 0 && std::abs(part->real) < std::numeric_limits<float>::min();
  });
  return found;
}

class Compiler {
 public:
  Compiler(const Formula& formula, const Kernels& kernels) : formula_(formula), kernels_(kernels), scopes_(2) {}

  Program compile() && {
    for (const Expr& variable : std::span(formula_.variables).first(formula_.variables.size() - 1))
      scopes_[kBlockScope].emitted.emplace(variable.is_constant() ? Expr::symbol("%none") : variable,
                                           Result{allocate(Form::Row, DType::Int64), 1U << kBlockScope});
    const std::optional<Stride> stride = stride_of(formula_.position);
    ensure(stride.has_value(), "a result lies in a view");
    program_.position = emit(stride->start).where;
    program_.step = emit(stride->step).where;
    const Result value = emit(formula_.value);
    // A row has a single result if all that runs along it is folded.
    const Form form = form_for(value.where.dtype);
    program_.value = (stride->step == 0 && value.where.form == Form::Row ? value : as(form, value)).where;

    program_.once = std::move(scopes_[0].code);
    program_.each_block = std::move(scopes_[kBlockScope].code);
    program_.extents = formula_.extents;
    program_.whole_rows = formula_.whole_rows;
    program_.flushes_denormals = has_arithmetic_ && !names_a_denormal(formula_.value);
    return std::move(program_);
  }

 private:
  static constexpr int kBlockScope = 1;

  struct Result {
    Register where;
    uint64_t scopes;  ///< Bit i: it depends on the variables of scope i.
  };

  /// Code that runs once, for each block, or for each term of a reduction.
  struct Scope {
    std::vector<Instruction> code;
    std::unordered_map<Expr, Result, ExprHash> emitted;
    std::map<std::tuple<Form, int, DType, Form>, Result> converted;
  };

  struct Stride {
    Expr start, step;
  };

  const Expr& column() const { return formula_.variables.back(); }
  bool mentions_column(const Expr& expr) const { return !column().is_constant() && mentions(expr, column()->name); }

  std::optional<Stride> stride_of(const Expr& position) const {
    if (!mentions_column(position)) return Stride{position, 0};
    if (position->reads_data) return stride_of_sum(position);
    return stride_along(column(), position);
  }

  static std::optional<Stride> stride_along(const Expr& variable, const Expr& position) {
    const Expr start = substitute(position, {{variable->name, 0}});
    const Expr step = substitute(position, {{variable->name, 1}}) - start;
    return start + step * variable == position ? std::optional(Stride{start, step}) : std::nullopt;
  }

  bool runs_down(const Expr& position) const {
    const Index& variables = formula_.variables;
    if (variables.size() < 2 || variables.end()[-2].is_constant() || position->reads_data) return false;
    const std::optional<Stride> down = stride_along(variables.end()[-2], position);
    return down && down->step == 1;
  }

  /// Sums that read data have no canonical form to compare.
  std::optional<Stride> stride_of_sum(const Expr& position) const {
    if (position.op() != Op::Add) return std::nullopt;
    const std::optional<Stride> a = stride_of(position.operand(0));
    const std::optional<Stride> b = stride_of(position.operand(1));
    return a && b ? std::optional(Stride{a->start + b->start, a->step + b->step}) : std::nullopt;
  }

  Register allocate(Form form, DType dtype) { return {form, program_.registers[static_cast<size_t>(form)]++, dtype}; }

  Scope& scope_for(uint64_t scopes) { return scopes_[std::bit_width(scopes | 1) - 1]; }

  /// Appends an instruction to the outermost scope that it can be in.
  Result place(Instruction instruction, Form form, const std::vector<Result>& operands, uint64_t scopes = 0,
               std::optional<DType> dtype = {}) {
    for (const Result& operand : operands) {
      instruction.operands.push_back(operand.where);
      scopes |= operand.scopes;
    }
    instruction.result = allocate(form, dtype.value_or(instruction.expr.dtype()));
    return {scope_for(scopes).code.emplace_back(std::move(instruction)).result, scopes};
  }

  Result as(Form form, const Result& value) {
    if (value.where.form == form) return value;
    const std::tuple key(value.where.form, value.where.number, value.where.dtype, form);
    if (const auto& known = scope_for(value.scopes).converted; known.contains(key)) return known.at(key);
    const Result converted = place({Kind::Convert}, form, {value}, 0, value.where.dtype);
    return scope_for(value.scopes).converted[key] = converted;
  }

  Result emit(const Expr& expr) {
    for (const Scope& scope : scopes_)
      if (const auto known = scope.emitted.find(expr); known != scope.emitted.end()) return known->second;
    const Result result = emit_anew(expr);
    scope_for(result.scopes).emitted.emplace(expr, result);
    return result;
  }

  Result emit_anew(const Expr& expr) {
    switch (expr.op()) {
      case Op::Constant: return place({.kind = Kind::Size, .expr = expr, .identity = scalar_of(expr)}, Form::Row, {});
      case Op::Symbol:
        return expr == column() ? place({Kind::Column, expr}, Form::Wide, {})
                                : place({Kind::Size, expr}, Form::Row, {});
      case Op::Argument: return emit_argument(expr, expr.dtype());
      case Op::Cast: return emit_cast(expr);
      case Op::Load: return emit_load(expr);
      case Op::Reduce: return emit_reduce(expr);
      case Op::Require: {
        const Result condition = emit(expr.operand(0));
        place({Kind::Require, expr}, Form::Row, {is_row(condition) ? condition : as(Form::Wide, condition)});
        return emit(expr.operand(1));
      }
      case Op::Pow:
        if (const Expr products = power_as_products(expr); products != expr) return emit(products);
        [[fallthrough]];
      default: return emit_operation(expr);
    }
  }

  static bool is_row(const Result& result) { return result.where.form == Form::Row; }

  Result emit_argument(const Expr& argument, DType dtype) {
    return place({Kind::Argument, argument}, form_for(dtype), {}, 1U << kBlockScope, dtype);
  }

  Result emit_cast(const Expr& cast) {
    const Expr& operand = cast.operand(0);
    if (operand.op() == Op::Argument && cast.dtype() == DType::Float32) return emit_argument(operand, DType::Float32);
    Result from = emit(operand);
    if (is_row(from)) return emit_operation(cast);
    if ((is_byte(operand.dtype()) || is_half(operand.dtype())) && cast.dtype() == DType::Float32) {
      from = as(Form::Float, from);
      from.where.dtype = DType::Float32;
      return from;
    }
    const VectorFunction function = kernels_.cast_for(operand.dtype(), cast.dtype());
    if (function == nullptr) return emit_operation(cast);
    return place({.kind = Kind::Vectors, .expr = cast, .function = function}, Form::Float, {as(Form::Float, from)});
  }

  Result emit_operation(const Expr& expr) {
    std::vector<Result> operands;
    for (const Expr& operand : expr->operands) operands.push_back(emit(operand));
    if (std::ranges::all_of(operands, is_row)) return place({Kind::Scalars, expr}, Form::Row, operands);

    const DType dtype = expr->operands.back().dtype();
    const auto is_wide = [](const Result& operand) { return operand.where.form == Form::Wide; };
    const bool picks_an_index = expr.op() == Op::Select && operands[0].where.form == Form::Float &&
                                is_small_index(expr.operand(1)) && is_small_index(expr.operand(2));
    const bool is_on_floats = dtype == DType::Float32 || is_half(dtype) || (is_byte(dtype) && only_picks(expr.op())) ||
                              picks_an_index ||
                              (dtype == DType::Bool && is_logic(expr.op()) && std::ranges::none_of(operands, is_wide));
    const VectorFunction function = is_on_floats            ? kernels_.function_for(expr.op())
                                    : dtype == DType::Int32 ? kernels_.integer_function_for(expr.op())
                                                            : nullptr;
    const Form form = function != nullptr ? Form::Float : Form::Wide;
    has_arithmetic_ |= is_on_floats && function != nullptr && is_arithmetic(expr.op());
    for (Result& operand : operands) operand = as(form, operand);
    if (function == nullptr) return place({Kind::Scalars, expr}, form, operands);
    const Result result = place({.kind = Kind::Vectors, .expr = expr, .function = function}, form, operands);
    if (!is_half(expr.dtype()) || only_picks(expr.op())) return result;
    return place({.kind = Kind::Vectors, .expr = expr, .function = kernels_.cast_for(DType::Float32, expr.dtype())},
                 form, {result});
  }

  Result emit_load(const Expr& load) {
    const Result guard = emit(load.operand(0));
    const Form form = form_for(load.dtype());
    if (const std::optional<Stride> stride = stride_of(load.operand(1)); stride && is_row(guard)) {
      const Result start = emit(stride->start);
      if (is_row(start) && stride->step == 0) return place({Kind::Gather, load}, Form::Row, {guard, start});
      program_.transposes |= is_row(start) && stride->step != 1 && runs_down(stride->start);
      if (is_row(start)) return place({Kind::Stream, load}, form, {guard, start, emit(stride->step)});
    }
    if (const Expr& position = load.operand(1);
        always(load.operand(0)) && load.dtype() == DType::Float32 && !position->reads_data) {
      const Expr start = substitute(position, {{column()->name, 0}});
      if (const Result offsets = emit(position - start); offsets.scopes == 0)
        return place({Kind::Lookup, load}, form, {emit(start), as(Form::Wide, offsets)});
    }
    return place({Kind::Gather, load}, form, {as(Form::Wide, guard), as(Form::Wide, emit(load.operand(1)))});
  }

  /// A sum of whole rows, such as a global pool's, need not pay for interpreting each.
  std::optional<Result> emit_total(const Expr& sum) {
    Expr load = sum.operand(2);
    const Widening widening = load.op() == Op::Load ? Widening() : peel_widening(load);
    if (load.op() != Op::Load || !always(load.operand(0)) || load.operand(1)->reads_data ||
        (load != sum.operand(2) && !is_byte(load.dtype())))
      return std::nullopt;
    const std::optional<Stride> across = stride_of(load.operand(1));
    if (!across || across->step == 0 || mentions(across->step, sum.operand(0)->name)) return std::nullopt;
    const std::optional<Stride> down = stride_along(sum.operand(0), across->start);
    if (!down) return std::nullopt;
    const Result term{allocate(Form::Float, load.dtype()), 0};
    return place({.kind = Kind::Total, .expr = load, .widening = widening}, Form::Wide,
                 {emit(down->start), emit(across->step), emit(down->step), emit(sum.operand(1)), term}, 0,
                 DType::Float32);
  }

  Result emit_reduce(const Expr& reduce) {
    const Expr& variable = reduce.operand(0);
    const Expr& body = reduce.operand(2);
    const bool is_on_floats = reduce.dtype() == DType::Float32;
    has_arithmetic_ |= is_on_floats && is_arithmetic(reduce->combiner);
    Instruction instruction{.expr = reduce, .identity = scalar_of(identity_of(reduce->combiner, reduce.dtype()))};
    const auto form_of = [&](const Result& term) {
      if (is_on_floats) return Form::Float;
      // The search for a maximum's position stays in floats. It needs a term, or the identity would be its result.
      if (term.where.form != Form::Float || reduce.dtype() != DType::Int64 || !only_picks(reduce->combiner) ||
          reduce.operand(1)->range.min < 1)
        return Form::Wide;
      instruction.identity = scalar_of(identity_of(reduce->combiner, DType::Float32));
      return Form::Float;
    };

    // Of nested loops the innermost is folded, since it runs along the axis that varies fastest.
    if (formula_.whole_rows && reduce.operand(1) == formula_.extents.back() && body.op() != Op::Reduce &&
        !mentions_column(body)) {
      const Result terms = emit(substitute(body, {{variable->name, column()}}));
      const Result formed = as(form_of(terms), terms);
      instruction.kind = Kind::Fold;
      return place(std::move(instruction), Form::Row, {formed});
    }

    if (is_on_floats && reduce->combiner == Op::Add)
      if (const std::optional<Result> total = emit_total(reduce)) return *total;

    ensure(scopes_.size() < 64, "reductions nest at most 62 deep");
    const Result extent = emit(reduce.operand(1));
    const uint64_t own_scope = uint64_t{1} << scopes_.size();
    const Result counter{allocate(Form::Row, DType::Int64), own_scope};
    scopes_.emplace_back().emitted.emplace(variable, counter);
    Result term = emit(body);
    if (!is_row(term) && form_of(term) == Form::Wide) term = as(Form::Wide, term);
    instruction.kind = Kind::Loop;
    instruction.body = std::move(scopes_.back().code);
    scopes_.pop_back();

    // Sums are taken in double, and so are Wide.
    Form form = term.where.form;
    if (form == Form::Float && reduce->combiner == Op::Add) form = Form::Wide;
    if (form == Form::Float) instruction.function = kernels_.function_for(reduce->combiner);
    term.scopes &= ~own_scope;
    return place(std::move(instruction), form, {{counter.where, 0}, extent, term});
  }

  const Formula& formula_;
  const Kernels& kernels_;
  std::vector<Scope> scopes_;
  Program program_;
  bool has_arithmetic_ = false;  ///< On float32 vectors, where denormals would be slow.
};

}  // namespace

Formula Formula::read(const Attributes& parameters, const std::string& prefix) {
  return {parameters.get<Expr>(prefix + "value"), parameters.get<Expr>(prefix + "position"),
          parameters.get<Shape>(prefix + "variables"), parameters.get<Shape>(prefix + "extents"),
          parameters.get<int64_t>(prefix + "whole_rows") != 0};
}

void Formula::write(Attributes& parameters, const std::string& prefix) const {
  parameters.set(prefix + "value", value);
  parameters.set(prefix + "position", position);
  parameters.set(prefix + "variables", variables);
  parameters.set(prefix + "extents", extents);
  parameters.set(prefix + "whole_rows", int64_t{whole_rows});
}

std::optional<Expr> Formula::pitch_of(const Expr& place) const {
  if (place->reads_data) return std::nullopt;
  const Index pixel(variables.begin(), variables.end() - 1);
  const Expr row = flatten(pixel, {extents.begin(), extents.end() - 1});
  Substitution second_row;
  for (const Expr& variable : variables)
    if (!variable.is_constant()) second_row[variable->name] = 0;
  const auto innermost = std::find_if_not(pixel.rbegin(), pixel.rend(), std::mem_fn(&Expr::is_constant));
  if (innermost != pixel.rend()) second_row[(*innermost)->name] = 1;
  const Expr pitch = substitute(place, second_row);
  return row * pitch + variables.back() == place ? std::optional(pitch) : std::nullopt;
}

Expr power_as_products(const Expr& expr) {
  const std::optional<float> power = expr.op() == Op::Pow ? plain_number_of(expr.operand(1)) : std::nullopt;
  if (power != 2.0F && power != 3.0F) return expr;
  const Expr square = expr.operand(0) * expr.operand(0);
  return power == 2.0F ? square : square * expr.operand(0);
}

std::optional<float> plain_number_of(const Expr& expr) {
  if (!expr.is_constant() || expr.dtype() != DType::Float32) return std::nullopt;
  const auto value = static_cast<float>(expr->real);
  return std::isnan(value) || std::fpclassify(value) == FP_SUBNORMAL ? std::nullopt : std::optional(value);
}

Widening peel_widening(Expr& term) {
  const auto peel_scalar = [&](Op op) {
    const std::optional<Expr> found =
        peel(term, op, [](const Expr& side) { return plain_number_of(side).has_value(); });
    return found ? plain_number_of(*found) : std::nullopt;
  };
  Widening widening;
  widening.scale = peel_scalar(Op::Mul).value_or(1);
  widening.shift = peel_scalar(Op::Add).value_or(0);
  if (widening.shift == 0 && term.op() == Op::Sub && plain_number_of(term.operand(1))) {
    widening.shift = -static_cast<float>(term.operand(1)->real);
    term = Expr(term.operand(0));
  }
  if (term.op() == Op::Cast && is_byte(term.operand(0).dtype())) term = Expr(term.operand(0));
  return widening;
}

Program compile(const Formula& formula, const Kernels& kernels) { return Compiler(formula, kernels).compile(); }

}  // namespace eaves::cpu
