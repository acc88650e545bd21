#include "backends/cuda/tactics/loop_nest.h"

namespace eaves::cuda {

std::optional<LoopNest> LoopNest::of(const Expr& expr) {
  std::vector<Expr> loops;
  visit(expr, [&](const Expr& part) {
    if (part.op() == Op::Reduce) loops.push_back(part);
  });
  if (loops.empty()) return std::nullopt;

  const Expr& outermost = loops.back();
  LoopNest nest{.combiner = outermost->combiner, .term = outermost};
  for (; nest.term.op() == Op::Reduce && nest.term->combiner == nest.combiner; nest.term = Expr(nest.term.operand(2))) {
    if (nest.term.operand(1)->reads_data) return std::nullopt;
    nest.variables.push_back(nest.term.operand(0));
    nest.extents.push_back(nest.term.operand(1));
  }
  if (nest.variables.size() != loops.size()) return std::nullopt;
  bool is_rectangular = true;
  for (const Expr& extent : nest.extents)
    visit(extent, [&](const Expr& part) { is_rectangular &= !part->name.starts_with('%'); });
  if (!is_rectangular) return std::nullopt;
  nest.rest =
      transform(expr, [&](const Expr& part) { return part == outermost ? Expr::argument(0, part.dtype()) : part; });
  return nest;
}

Substitution LoopNest::at(const Expr& position) const {
  const Index values = unflatten(position, extents);
  Substitution substitution;
  for (size_t i = 0; i < variables.size(); ++i) substitution[variables[i]->name] = values[i];
  return substitution;
}

bool walks_memory(const Expr& expr, const Expr& variable) {
  bool walks = false;
  visit(expr, [&](const Expr& part) {
    if (part.op() != Op::Load) return;
    const auto offset_at = [&](int value) { return substitute(part.operand(1), {{variable->name, value}}); };
    walks |= offset_at(1) - offset_at(0) == 1;
  });
  return walks;
}

}  // namespace eaves::cuda
