#include "formats/common/counted_loops.h"

#include "formats/common/idioms.h"
#include "ops/elementwise.h"

namespace eaves::formats {
namespace {

constexpr std::string_view kIteration = "%iteration";

Expr iteration_from(int64_t first) { return Expr::symbol(std::string(kIteration), {first, kMaxSize / 2}); }

std::optional<Expr> size_in(const Value& scalar, const GivenScalars& given = {}) {
  if (is_float(scalar.dtype()) || product(scalar.shape()) != 1) return std::nullopt;
  const std::optional<Expr> element = known_element(scalar, Index(scalar.rank()), given);
  return element ? std::optional(as_size(*element)) : std::nullopt;
}

/// The first iteration after which a test fails, if it only holds that iteration below limits.
std::optional<Expr> last_iteration(const Expr& test, const Expr& iteration) {
  if (test.op() == Op::And) {
    const std::optional<Expr> a = last_iteration(test.operand(0), iteration);
    const std::optional<Expr> b = last_iteration(test.operand(1), iteration);
    return a && b ? std::optional(min(*a, *b)) : std::nullopt;
  }
  if ((test.op() != Op::Less && test.op() != Op::LessEqual) || test.operand(0).dtype() != DType::Int64)
    return std::nullopt;
  const Expr last = test.operand(1) - test.operand(0) + iteration + (test.op() == Op::Less ? 0 : 1);
  return mentions(last, kIteration) ? std::nullopt : std::optional(last);
}

}  // namespace

Counters::Counters(Graph& body, std::span<Value* const> firsts) : body_(body) {
  const Expr any = iteration_from(0);
  for (size_t i = 0; i < firsts.size(); ++i) {
    Value* input = body.inputs()[1 + i];
    const bool is_wide = input->dtype() == DType::Int32 || input->dtype() == DType::Int64;
    const std::optional<Expr> first = is_wide ? size_in(*firsts[i]) : std::nullopt;
    if (first && size_in(*body.outputs()[1 + i].value, {{input, cast(input->dtype(), any)}}) == any + 1)
      counters_.emplace_back(input, *first);
  }
}

std::optional<Expr> Counters::value_of(const Value& scalar, const Expr& iteration) const {
  GivenScalars given{{body_.inputs()[0], iteration}};
  for (const auto& [input, first] : counters_) given[input] = cast(input->dtype(), first + iteration);
  return size_in(scalar, given);
}

bool Counters::counts_from(const Value& scalar, const Expr& first) const {
  return value_of(scalar, iteration_from(0)) == first + iteration_from(0);
}

std::optional<Expr> Counters::trips(const Value& most, const Value& starts) const {
  // The test before the loop must be the body's own, for an iteration before the first.
  const Expr iteration = iteration_from(-1);
  const std::optional<Expr> goes_on = value_of(*body_.outputs()[0].value, iteration);
  const std::optional<Expr> limit = size_in(most);
  if (!goes_on || !limit || size_in(starts) != substitute(*goes_on, {{std::string(kIteration), -1}}))
    return std::nullopt;
  const std::optional<Expr> last = last_iteration(cast(DType::Bool, *goes_on), iteration);
  if (!last) return std::nullopt;
  return max(*limit == INT64_MAX ? *last + 1 : min(*last + 1, *limit), 0);
}

void Counters::simplify_body() const {
  for (const auto& [input, first] : counters_) {
    const Expr counter = cast(input->dtype(), Expr::argument(0, DType::Int64) + first);
    body_.replace(input, reshaped(body_, ops::elementwise(body_, {body_.inputs()[0]}, counter), input->shape()));
  }
  body_.set_output(0, scalar_of(body_, Expr::boolean(true)));
  body_.tidy();
}

}  // namespace eaves::formats
