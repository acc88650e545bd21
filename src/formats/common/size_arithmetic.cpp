#include "formats/common/size_arithmetic.h"

#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "ops/compose.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/nonce.h"

namespace eaves::formats {
namespace {

/// Finds the integers that floating-point expressions of sizes equal.
class WholeNumbers {
 public:
  std::optional<Expr> of(const Expr& real) {
    if (const auto known = found_.find(real); known != found_.end()) return known->second;
    const std::optional<Expr> whole = find(real);
    return found_[real] = whole;
  }

  /// What a conversion to an integer type gives.
  std::optional<Expr> truncated(const Expr& real) {
    return rounded(real, [](const Expr& a, const Expr& b) { return a / b; });
  }

 private:
  std::optional<Expr> find(const Expr& real) {
    switch (real.op()) {
      case Op::Constant:
        if (std::abs(real->real) > kMaxSize || real->real != std::floor(real->real)) return std::nullopt;
        return cast(DType::Int64, real);
      case Op::Cast:
        return is_float(real.operand(0).dtype()) ? of(real.operand(0)) : cast(DType::Int64, real.operand(0));
      case Op::Floor: return rounded(real.operand(0), floor_div);
      case Op::Ceil: return rounded(real.operand(0), ceil_div);
      case Op::Add:
      case Op::Sub:
      case Op::Mul:
      case Op::Min:
      case Op::Max: {
        const std::optional<Expr> a = of(real.operand(0));
        const std::optional<Expr> b = of(real.operand(1));
        return a && b ? std::optional(binary(real.op(), *a, *b)) : std::nullopt;
      }
      default: return std::nullopt;
    }
  }

  /// A float32 quotient of whole numbers below 2^24 never rounds to a whole number that it is not.
  std::optional<Expr> rounded(const Expr& real, Expr (*divide)(const Expr&, const Expr&)) {
    if (real.op() != Op::Div || bit_width(real.dtype()) < 32) return of(real);
    const std::optional<Expr> a = of(real.operand(0));
    const std::optional<Expr> b = of(real.operand(1));
    return a && b && b->constant() > 0 ? std::optional(divide(*a, *b)) : std::nullopt;
  }

  std::unordered_map<Expr, std::optional<Expr>, ExprHash> found_;
};

/// tf2onnx compares sizes as floats.
Expr as_test_of_sizes(const Expr& test) {
  if (test->operands.size() != 2 || !is_float(test.operand(0).dtype())) return test;
  const std::optional<Expr> a = whole_number(test.operand(0));
  const std::optional<Expr> b = whole_number(test.operand(1));
  return a && b ? binary(test.op(), *a, *b) : test;
}

/// Only integers are looked at, and only as many as a batch may have.
bool is_uniform_constant(const Value& value) {
  constexpr int64_t kMostElements = 1 << 12;
  if (!value.constant || is_float(value.dtype()) || value.constant->element_count() > kMostElements) return false;
  const Dims elements = integers_of(*value.constant);
  return !elements.empty() && std::ranges::count(elements, elements[0]) == std::ssize(elements);
}

/// known_element() for each, if the value is a short list of integers.
std::optional<std::vector<Expr>> known_one_by_one(const Value& value) {
  constexpr int64_t kMostElements = 16;
  const int64_t count = product(value.shape()).constant().value_or(INT64_MAX);
  if (is_float(value.dtype()) || count > kMostElements) return std::nullopt;
  std::vector<Expr> elements;
  for (int64_t position = 0; position < count; ++position) {
    const std::optional<Expr> element = known_element(value, unflatten(position, value.shape()));
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

}  // namespace

std::optional<Expr> known_element(const Value& value, const Index& index, const GivenScalars& given) {
  constexpr int kMostVisits = 256;
  int visits = 0;
  const auto boundary = [&](const Value& operand, const Index& at, const Expr& /*guard*/) -> std::optional<Expr> {
    if (const auto found = given.find(&operand); found != given.end()) return found->second;
    const Node* node = operand.producer;
    if (const Expr position = flatten(at, operand.shape());
        operand.constant && position.is_constant() && always(in_bounds(position, product(operand.shape()))))
      return Expr::element_of(*operand.constant, position.value());
    if (is_uniform_constant(operand)) return Expr::element_of(*operand.constant, 0);
    if (node != nullptr && node->primitive->element != nullptr && !node->has(Trait::Reduction) &&
        ++visits < kMostVisits)
      return std::nullopt;
    return Expr::argument(++visits, operand.dtype());
  };
  const Expr element = transform(ops::compose(value, index, boundary),
                                 [](const Expr& part) { return part.op() == Op::Require ? part.operand(1) : part; });
  return element->reads_data || mentions(element, ops::kNonce) ? std::nullopt : std::optional(element);
}

std::optional<Expr> uniform_element(const Value& value) {
  if (value.producer == nullptr || is_float(value.dtype())) return std::nullopt;
  Index anywhere;
  while (std::ssize(anywhere) < value.rank())
    anywhere.push_back(Expr::argument(-1 - static_cast<int>(anywhere.size()), DType::Int64));
  return known_element(value, anywhere);
}

std::optional<Expr> whole_number(const Expr& real) { return WholeNumbers().of(real); }

Expr as_size(const Expr& expr) {
  return cast(DType::Int64, transform(expr, [](const Expr& part) {
                if (part.dtype() == DType::Bool) return as_test_of_sizes(part);
                if (part.dtype() != DType::Int32 && part.dtype() != DType::Int64) return part;
                if (part.op() != Op::Cast) return cast(DType::Int64, part);
                const Expr& source = part.operand(0);
                return (is_float(source.dtype()) ? WholeNumbers().truncated(source) : std::nullopt)
                    .value_or(cast(DType::Int64, source));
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
  if (std::optional<std::vector<Expr>> known = known_one_by_one(*value)) return *std::move(known);
  if (const auto found = read_.find(value); found != read_.end()) return found->second;
  if (value->rank() != 1 || value->producer == nullptr || !value->producer->is(ops::kConcat))
    return read_[value] = read_elements(graph, value);
  // Often only one entry of a shape depends on data.
  std::vector<Expr> elements;
  for (Value* part : value->producer->inputs) std::ranges::move(elements_of(graph, part), std::back_inserter(elements));
  return elements;
}

}  // namespace eaves::formats
