#include "backends/cuda/codegen/emitter.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "backends/cuda/codegen/rounding.h"
#include "backends/cuda/codegen/scalar_code.h"
#include "base/elements.h"
#include "base/fail.h"
#include "ops/quantization.h"

namespace eaves::cuda {
namespace {

constexpr const char* kLane = "%lane";

int64_t alignment_at(const Arguments::Field& field, const Expr& offset) {
  return std::gcd(field.alignment, known_divisor(offset) % kBufferAlignment * byte_size(field.dtype, 1));
}

/// The one name that goes from an expression into source. A model's symbols never come here, but an engine's might.
std::string parameter_of(const Expr& variable) {
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  ensure(variable->name.starts_with('%') && std::ranges::all_of(variable->name.substr(1), is_plain),
         "an index variable has a plain name");
  return variable->name.substr(1);
}

/// The reductions within a loop that are the same in each of its turns, as the maximum is within an argmax.
std::vector<Expr> invariant_reductions(const Expr& loop) {
  std::vector<Expr> found;
  const std::function<void(const Expr&)> search = [&](const Expr& part) {
    if (part.op() != Op::Reduce) {
      if (part->reads_data) std::ranges::for_each(part->operands, search);
    } else if (!mentions(part, loop.operand(0)->name)) {
      found.push_back(part);
    }
  };
  bool is_nested = false;
  visit(loop.operand(2), [&](const Expr& part) { is_nested |= part.op() == Op::Reduce; });
  if (is_nested) search(loop.operand(2));
  return found;
}

/// The erf or tanh in `1 + erf(x)` or `1 + tanh(x)`, in float32.
std::optional<Expr> gate_in(const Expr& sum) {
  if (sum.op() != Op::Add || sum.dtype() != DType::Float32 || !sum->reads_data) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Expr& gate = sum.operand(side);
    const Expr& other = sum.operand(1 - side);
    if ((gate.op() == Op::Erf || gate.op() == Op::Tanh) && other.is_constant() && other->real == 1) return gate;
  }
  return std::nullopt;
}

}  // namespace

Expr with_reciprocal(const Expr& expr) {
  const bool divides = expr.op() == Op::Div && expr.dtype() == DType::Float32 && expr.operand(1).is_constant();
  if (!divides || !std::isnormal(static_cast<float>(1 / expr.operand(1)->real))) return expr;
  return expr.operand(0) * (1 / expr.operand(1)->real);
}

Expr lane_variable(int64_t lanes) { return Expr::index(kLane, lanes); }

void Emitter::provide(const Expr& expr, std::string code) {
  dependences_[expr] = dependence(expr) | (expr.op() == Op::Argument ? kOnLane : 0);
  known_[expr] = std::move(code);
}

void Emitter::provide_vector(const Expr& load, std::string_view vector, int64_t lanes) {
  provide(load, text("{}(element({}, {}))", register_type(load), vector, lanes > 1 ? "lane" : "0"));
  note_bytes(load, vector, lanes);
}

/// A vector's bytes have a quicker way of becoming floats than single ones.
void Emitter::note_bytes(const Expr& load, std::string_view vector, int64_t lanes) {
  if (lanes > 1 && (load.dtype() == DType::UInt8 || load.dtype() == DType::Int8))
    bytes_as_floats_[load] = text("float_element({}, lane)", vector);
}

std::string Emitter::value(const Expr& expr) {
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  std::string code = compute(expr);
  known_.emplace(expr, code);
  return code;
}

std::optional<Emitter::VectorLoad> Emitter::as_vector(const Expr& load) {
  const Expr& offset = load.operand(1);
  const Expr guard = at_lane(load.operand(0), 0);
  for (int64_t lane = 1; lane < lanes_ && varies(load.operand(0)); ++lane)
    if (at_lane(load.operand(0), lane) != guard) return std::nullopt;
  if (varies(guard)) return std::nullopt;
  if (!varies(offset)) return VectorLoad{offset, guard, 1};
  const std::optional<Expr> start = start_of_run(offset);
  return start ? std::optional(VectorLoad{*start, guard, lanes_}) : std::nullopt;
}

std::string Emitter::load_code(int slot, const VectorLoad& load, std::string_view also) {
  const std::string offset = value(load.offset);
  const std::string guard = value(load.guard);
  const Arguments::Field& field = arguments_.input(slot);
  return text("load<{}, {}>(args.{} + {}, {}{}{})", load.lanes, alignment_at(field, load.offset), field.name, offset,
              guard, also.empty() ? "" : " && ", also);
}

void Emitter::store(const Expr& offset, const Expr& stored, size_t output, std::string_view guard) {
  const Arguments::Field& field = arguments_.output(output);
  // Storing rounds anyway.
  const bool rounds = stored.op() == Op::Cast && stored.dtype() == field.dtype && is_float(field.dtype) &&
                      stored.operand(0).dtype() == DType::Float32 && field.dtype != DType::Float64;
  const std::optional<Expr> nearest = stored.dtype() == field.dtype ? before_rounding(stored) : std::nullopt;
  const std::string code = value(nearest ? *nearest : rounds ? stored.operand(0) : stored);
  line(text("{} results[{}];", nearest ? "Nearest" : register_type(stored), lanes_));
  line(text("{}results[lane]{} = {};", each_lane(true), nearest ? ".value" : "", code));
  const std::string_view function = guard.empty() ? "store" : "store_if";
  const std::string first = guard.empty() ? "" : text("{}, ", guard);
  if (const std::optional<Expr> start = start_of_run(offset)) {
    line(text("{}<{}, {}>({}args.{} + {}, results);", function, lanes_, alignment_at(field, *start), first, field.name,
              value(*start)));
  } else {
    line(text("{}{}<1>({}args.{} + {}, results + lane);", each_lane(true), function, first, field.name, value(offset)));
  }
}

void Emitter::line(std::string_view code) {
  body_.append(2 * static_cast<size_t>(depth_), ' ').append(code).append("\n");
}

uint8_t Emitter::dependence(const Expr& expr) {
  if (const auto found = dependences_.find(expr); found != dependences_.end()) return found->second;
  uint8_t result = expr->reads_data ? kOnData : 0;
  if (expr.op() == Op::Symbol && expr->name.starts_with('%'))
    result |= kOnIndices | (expr->name == kLane ? kOnLane : 0);
  // A failed requirement is a fault of the run, even where it concerns only sizes.
  if (expr.op() == Op::Require || expr.op() == Op::Reduce) result |= kOnIndices;
  for (const Expr& operand : expr->operands) result |= dependence(operand);
  return dependences_[expr] = result;
}

Expr Emitter::at_lane(const Expr& expr, int64_t lane) const { return substitute(expr, {{kLane, lane}}); }

std::optional<Expr> Emitter::start_of_run(const Expr& offset) {
  const Expr start = offset - lane_variable(lanes_);
  return varies(start) ? std::nullopt : std::optional(start);
}

std::string Emitter::compute(const Expr& expr) {
  if (expr.is_constant()) return scalar_code(expr, {});
  if (dependence(expr) == 0 && expr.dtype() == DType::Int64)
    return text("{}({})", register_type(expr), arguments_.size(expr));
  if (const std::optional<Expr> gate = gate_in(expr)) {
    const std::string x = value(with_reciprocal(gate->operand(0)));
    const DType stored = arguments_.output(0).dtype;
    const bool is_precise = stored != DType::Float16 && stored != DType::BFloat16 && !ops::is_code(stored);
    return define(expr,
                  gate->op() == Op::Erf ? text("one_plus_erf<{}>({})", is_precise, x) : text("one_plus_tanh({})", x));
  }
  switch (expr.op()) {
    case Op::Symbol: return parameter_of(expr);
    case Op::Argument: broken("an argument that nothing provides");
    case Op::Load: return compute_load(expr);
    case Op::Reduce: return compute_reduce(expr);
    case Op::Require:
      line(text("{}if (!{}) *args.status = 1;", each_lane(varies(expr.operand(0))), value(expr.operand(0))));
      return value(expr.operand(1));
    default: {
      std::vector<std::string> operands;
      for (const Expr& operand : expr->operands) operands.push_back(value(operand));
      if (expr.op() == Op::Cast && expr.dtype() == DType::Float32 && bytes_as_floats_.contains(expr.operand(0)))
        return define(expr, bytes_as_floats_.at(expr.operand(0)));
      return define(expr, scalar_code(expr, operands));
    }
  }
}

std::string Emitter::compute_load(const Expr& load) {
  if (const std::optional<VectorLoad> vector = as_vector(load)) {
    const std::string code = load_code(load->slot, *vector);
    const std::string name = text("t{}", temporaries_++);
    line(text("const auto {} = {};", name, code));
    note_bytes(load, name, vector->lanes);
    return define(load, text("element({}, {})", name, vector->lanes > 1 ? "lane" : "0"));
  }
  return define(load, text("element({}, 0)", load_code(load->slot, {load.operand(1), load.operand(0), 1})));
}

std::string Emitter::compute_reduce(const Expr& reduce) {
  const std::string variable = value(reduce.operand(0));
  const std::string extent = value(reduce.operand(1));
  for (const Expr& inner : invariant_reductions(reduce)) value(inner);
  std::string total = define(reduce, value(identity_of(reduce->combiner, reduce.dtype())), true);
  line(text("for ({0} {1} = 0; {1} < {2}; ++{1}) {{", register_type(reduce.operand(1)), variable, extent));
  const auto outside = known_;
  ++depth_;
  const std::string term = value(reduce.operand(2));
  line(text("{}{} = {};", each_lane(varies(reduce)), total, combine_code(reduce->combiner, reduce, total, term)));
  --depth_;
  known_ = outside;
  line("}");
  return total;
}

std::string Emitter::define(const Expr& expr, std::string_view code, bool is_variable) {
  std::string name = text("t{}", temporaries_++);
  if (!varies(expr)) {
    line(text("{}{} {} = {};", is_variable ? "" : "const ", register_type(expr), name, code));
    return name;
  }
  line(text("{} {}[{}];", register_type(expr), name, lanes_));
  line(text("{}{}[lane] = {};", each_lane(true), name, code));
  return name + "[lane]";
}

std::string Emitter::each_lane(bool needed) const { return needed ? text("EAVES_LANES({}) ", lanes_) : ""; }

}  // namespace eaves::cuda
