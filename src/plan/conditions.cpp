#include "base/fail.h"
#include "plan/plan.h"

namespace eaves {

void SizeCondition::check(const Bindings& sizes) const {
  if (evaluate(holds, sizes) != 0) return;
  Bindings culprits = sizes;
  std::erase_if(culprits, [&](const auto& size) { return !mentions(holds, size.first); });
  fail(ErrorKind::BadInput, "where {}, {}; give inputs that the model can take",
       join(culprits, " and ", [](const auto& size) { return text("{} is {}", size.first, size.second); }), refusal);
}

}  // namespace eaves
