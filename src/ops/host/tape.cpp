#include "ops/host/tape.h"

#include <bit>
#include <unordered_map>

#include "base/fail.h"

namespace eaves::ops {
namespace {

class Compiler {
 public:
  Compiler(const Bindings& sizes, Rounding rounding) : sizes_(sizes), rounding_(rounding), scopes_(1) {}

  Tape compile(const Expr& element, const Index& variables) && {
    for (const Expr& variable : variables) {
      const int number = add_register({.uniform = false});
      if (variable.op() == Op::Symbol) variables_[variable->name] = number;
    }
    const int result = emit(element);
    registers_[result].spreads = true;
    mark_spreading(scopes_[0].code);
    return {.code = std::move(scopes_[0].code), .registers = static_cast<int>(registers_.size()), .result = result};
  }

 private:
  struct Register {
    uint64_t loops = 0;  ///< Bit i: it depends on the variable of the loop at depth i + 1.
    bool uniform = true;
    bool spreads = false;
  };

  /// The outermost code, or the body of a loop.
  struct Scope {
    std::vector<Instruction> code;
    std::unordered_map<Expr, int, ExprHash> emitted;
  };

  int add_register(Register facts) {
    registers_.push_back(facts);
    return static_cast<int>(registers_.size()) - 1;
  }

  int emit(const Expr& expr) {
    for (const Scope& scope : scopes_)
      if (const auto known = scope.emitted.find(expr); known != scope.emitted.end()) return known->second;
    if (expr.op() == Op::Symbol) {
      const auto variable = variables_.find(expr->name);
      return variable != variables_.end() ? variable->second : emit(evaluate(expr, sizes_));
    }
    ensure(expr.op() != Op::Argument, "an element has no Arguments");
    if (expr.op() == Op::Reduce) return emit_reduce(expr, /*rounds=*/true);

    Instruction instruction = instruction_for(expr);
    Register facts;
    for (const Expr& operand : expr->operands) {
      const int number = instruction.operands.emplace_back(emit(operand));
      facts.loops |= registers_[number].loops;
      facts.uniform &= registers_[number].uniform;
    }
    return place(expr, std::move(instruction), facts);
  }

  /// Only the outermost of directly nested loops rounds, so that the whole sum accumulates in double.
  int emit_reduce(const Expr& expr, bool rounds) {
    Instruction instruction = instruction_for(expr);
    if (!rounds && is_float(expr.dtype())) instruction.dtype = DType::Float64;
    instruction.extent = evaluate(expr.operand(1), sizes_);
    const Expr start = identity_of(expr->combiner, expr.dtype());
    if (instruction.extent <= 0) return emit(start);  // Nothing may be hoisted out of a loop that never runs.
    instruction.constant = value_of(start);

    ensure(scopes_.size() <= 64, "reductions nest at most 64 deep");
    const uint64_t own_loop = uint64_t{1} << (scopes_.size() - 1);
    const std::string& name = expr.operand(0)->name;
    const int variable = add_register({.loops = own_loop, .spreads = true});
    ensure(variables_.emplace(name, variable).second, "nested reductions have different variables");
    scopes_.emplace_back();
    const Expr& body = expr.operand(2);
    const int term = body.op() == Op::Reduce ? emit_reduce(body, /*rounds=*/false) : emit(body);
    instruction.operands = {variable, term};
    instruction.body = std::move(scopes_.back().code);
    scopes_.pop_back();
    variables_.erase(name);
    return place(expr, std::move(instruction),
                 {.loops = registers_[term].loops & ~own_loop, .uniform = registers_[term].uniform});
  }

  static Scalar value_of(const Expr& constant) {
    return is_float(constant.dtype()) ? Scalar{.real = constant->real} : Scalar{.integer = constant->integer};
  }

  DType working_type(const Expr& expr) const {
    return rounding_ == Rounding::Double && expr->reads_data && is_float(expr.dtype()) ? DType::Float64 : expr.dtype();
  }

  Instruction instruction_for(const Expr& expr) const {
    return {.op = expr.op(),
            .dtype = working_type(expr),
            .operand_dtype = expr->operands.empty() ? expr.dtype() : working_type(expr.operand(0)),
            .constant = value_of(expr),
            .slot = expr->slot,
            .combiner = expr->combiner};
  }

  /// Appends an instruction to the innermost loop that it depends on.
  int place(const Expr& expr, Instruction instruction, Register facts) {
    if (!facts.uniform)
      for (const int operand : instruction.operands) registers_[operand].spreads = true;
    instruction.uniform = facts.uniform;
    instruction.result = add_register(facts);
    Scope& scope = scopes_[std::bit_width(facts.loops)];
    scope.emitted.emplace(expr, instruction.result);
    return scope.code.emplace_back(std::move(instruction)).result;
  }

  void mark_spreading(std::vector<Instruction>& code) const {
    for (Instruction& instruction : code) {
      instruction.spreads = instruction.uniform && registers_[instruction.result].spreads;
      mark_spreading(instruction.body);
    }
  }

  const Bindings& sizes_;
  Rounding rounding_;
  std::vector<Scope> scopes_;
  std::vector<Register> registers_;
  std::unordered_map<std::string, int> variables_;
};

}  // namespace

Tape compile_tape(const Expr& element, const Index& variables, const Bindings& sizes, Rounding rounding) {
  return Compiler(sizes, rounding).compile(element, variables);
}

}  // namespace eaves::ops
