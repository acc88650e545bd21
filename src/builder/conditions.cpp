#include "builder/conditions.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"

namespace eaves::builder {

std::vector<SizeCondition> conditions_of(std::span<Node* const> nodes) {
  std::vector<SizeCondition> conditions;
  std::unordered_set<Expr, ExprHash> seen{Expr::boolean(true)};
  for (const Node* node : nodes) {
    const auto assumption = node->primitive->assumption;
    if (const Expr fits = assumption != nullptr ? assumption(*node) : Expr::boolean(true); seen.insert(fits).second) {
      const std::string shapes =
          join(node->inputs, " and ", [](const Value* input) { return to_string(input->shape()); });
      conditions.push_back({fits, text("{} cannot take operands of shapes {}", describe(*node), shapes)});
    }
    for (const Value* result : node->outputs)
      for (const Expr& size : result->shape())
        if (const Expr exists = less_equal(0, size); seen.insert(exists).second)
          conditions.push_back({exists, text("{} would have the negative size {}", describe(*node), to_string(size))});
  }
  return conditions;
}

bool sizes_fit(const Match& match, const Bindings& sizes) {
  const auto exists = [&](const Value* value) {
    return std::ranges::all_of(value->shape(), [&](const Expr& size) { return evaluate(size, sizes) >= 0; });
  };
  return std::ranges::all_of(match.inputs, exists) && std::ranges::all_of(match.nodes, [&](const Node* node) {
           const auto assumption = node->primitive->assumption;
           return std::ranges::all_of(node->outputs, exists) &&
                  (assumption == nullptr || evaluate(assumption(*node), sizes) != 0);
         });
}

}  // namespace eaves::builder
