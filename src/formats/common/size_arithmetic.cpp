#include "formats/common/size_arithmetic.h"

#include <cmath>

#include "base/fail.h"
#include "ops/compose.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace eaves::formats {
namespace {

/// Keeps the search short in a deep expression that shares its parts.
constexpr int kMaxDepth = 8;

std::optional<Expr> whole_number(const Expr& real, int depth) {
  if (depth > kMaxDepth) return std::nullopt;
  const auto operand = [&](size_t position) { return whole_number(real.operand(position), depth + 1); };
  switch (real.op()) {
    case Op::Constant:
      if (std::abs(real->real) > kMaxSize || real->real != std::floor(real->real)) return std::nullopt;
      return cast(DType::Int64, real);
    case Op::Cast: return is_float(real.operand(0).dtype()) ? operand(0) : cast(DType::Int64, real.operand(0));
    case Op::Floor:
    case Op::Ceil: return operand(0);
    case Op::Add:
    case Op::Sub:
    case Op::Mul: {
      const std::optional<Expr> a = operand(0);
      const std::optional<Expr> b = operand(1);
      return a && b ? std::optional(binary(real.op(), *a, *b)) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<Expr> whole_number(const Expr& real) { return whole_number(real, 0); }

Expr as_size(const Expr& expr) {
  return cast(
      DType::Int64, transform(expr, [](const Expr& part) {
        if (part.dtype() != DType::Int32 && part.dtype() != DType::Int64) return part;
        if (part.op() != Op::Cast) return cast(DType::Int64, part);
        const Expr& source = part.operand(0);
        return (is_float(source.dtype()) ? whole_number(source) : std::nullopt).value_or(cast(DType::Int64, source));
      }));
}

namespace {

std::vector<Expr> read_elements(Graph& graph, Value* value) {
  constexpr int64_t kMostElements = 256;
  if (product(value->shape()).constant().value_or(INT64_MAX) > kMostElements) {
    fail(ErrorKind::Unsupported, "'{}' decides a shape, so it must have a fixed size of at most {}, not {}",
         value->name, kMostElements, to_string(value->shape()));
  }
  if (!is_float(value->dtype())) return ops::read_integers(graph, value);
  const auto in_steps = [](const Expr& x) {
    const Expr real = cast(DType::Float64, x);
    return required(less(unary(Op::Abs, real), 0x1p15), cast(DType::Int64, real * 0x1p32));
  };
  std::vector<Expr> elements = ops::read_integers(graph, ops::map(graph, in_steps, value));
  for (Expr& element : elements) element = cast(value->dtype(), cast(DType::Float64, element) * 0x1p-32);
  return elements;
}

}  // namespace

std::vector<Expr> ElementReader::elements_of(Graph& graph, Value* value) {
  if (product(value->shape()) == 0) return {};
  if (std::optional<std::vector<Expr>> known = ops::known_elements(*value)) return *std::move(known);
  if (const auto found = read_.find(value); found != read_.end()) return found->second;
  if (value->rank() != 1 || value->producer == nullptr || !value->producer->is(ops::kConcat))
    return read_[value] = read_elements(graph, value);
  // Often only one entry of a shape depends on data.
  std::vector<Expr> elements;
  for (Value* part : value->producer->inputs) std::ranges::move(elements_of(graph, part), std::back_inserter(elements));
  return elements;
}

}  // namespace eaves::formats
