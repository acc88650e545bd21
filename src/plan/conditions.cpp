#include <algorithm>

#include "base/fail.h"
#include "plan/plan.h"

namespace eaves {

const SizeCondition* Plan::broken_condition(const Bindings& sizes) const {
  const auto found = std::ranges::find_if(
      conditions, [&](const SizeCondition& condition) { return evaluate(condition.holds, sizes) == 0; });
  return found != conditions.end() ? &*found : nullptr;
}

void Plan::check_sizes(const Bindings& sizes) const {
  const SizeCondition* condition = broken_condition(sizes);
  if (condition == nullptr) return;
  Bindings culprits = sizes;
  std::erase_if(culprits, [&](const auto& size) { return !mentions(condition->holds, size.first); });
  fail(ErrorKind::BadInput, "where {}, {}; give inputs of sizes that the model can take",
       join(culprits, " and ", [](const auto& size) { return text("{} is {}", size.first, size.second); }),
       condition->refusal);
}

}  // namespace eaves
