#include "builder/trial_sizes.h"

#include <algorithm>

#include "plan/footprint.h"

namespace eaves::builder {
namespace {

/// Networks shrink their images up to 128 times.
constexpr int64_t kFarthest = 128;

/// A node's condition on its height must count apart from that on its width, or mending one would gain nothing.
void collect_clauses(const Expr& condition, const std::string& symbol, std::vector<Expr>& clauses) {
  if (condition.op() == Op::And)
    for (const Expr& part : condition->operands) collect_clauses(part, symbol, clauses);
  else if (mentions(condition, symbol))
    clauses.push_back(condition);
}

void move_to_fit(const SizeSymbol& symbol, std::span<const SizeCondition> conditions, Bindings& sizes) {
  std::vector<Expr> own;
  for (const SizeCondition& condition : conditions) collect_clauses(condition.holds, symbol.name, own);
  int64_t& size = sizes.at(symbol.name);
  const auto broken_at = [&](int64_t tried) {
    size = tried;
    return std::ranges::count(own, 0, [&](const Expr& holds) { return evaluate(holds, sizes); });
  };

  const int64_t given = size;
  int64_t best = given;
  int64_t fewest = broken_at(given);
  for (int64_t distance = 1; distance <= kFarthest && fewest > 0; ++distance) {
    for (const int64_t tried : {given + distance, given - distance}) {
      const int64_t broken = tried >= symbol.min && tried <= symbol.max ? broken_at(tried) : fewest;
      if (broken < fewest) std::tie(best, fewest) = std::tie(tried, broken);
    }
  }
  size = best;
}

}  // namespace

TrialSizes TrialSizes::of(std::span<const SizeSymbol> symbols, std::span<const SizeCondition> conditions) {
  const auto fitted = [&](Bindings sizes) {
    for (const SizeSymbol& symbol : symbols) {
      if (all_hold(conditions, sizes)) break;
      move_to_fit(symbol, conditions, sizes);
    }
    return sizes;
  };
  return {fitted(bindings_at(symbols, &SizeSymbol::opt)), fitted(bindings_at(symbols, &SizeSymbol::min))};
}

bool all_hold(std::span<const SizeCondition> conditions, const Bindings& sizes) {
  return std::ranges::all_of(conditions, [&](const SizeCondition& each) { return evaluate(each.holds, sizes) != 0; });
}

}  // namespace eaves::builder
