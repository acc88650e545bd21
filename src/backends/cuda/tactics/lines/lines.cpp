#include "backends/cuda/tactics/lines/lines.h"

#include "ops/indexed.h"

namespace eaves::cuda {

Expr Lines::count() const { return product(ops::with_axis(shape, axis, 1)); }

Index Lines::index(const Expr& line, const Expr& position) const {
  return ops::with_axis(unflatten(line, ops::with_axis(shape, axis, 1)), axis, position);
}

void Lines::declare(KernelWriter& writer, const Node& node) const {
  writer.assumption(node);
  writer.size("lines", count());
  writer.size("length", length());
  Parameters parameters;
  const Expr line = parameters.add("line", count());
  writer.locator("result", parameters, index(line, parameters.add("position", node.output()->shape()[axis])));
}

void Lines::declare_reader(KernelWriter& writer, std::string_view name, const Expr& extent,
                           const std::function<Expr(const Index&)>& formula) const {
  Parameters parameters;
  const Expr line = parameters.add("line", count());
  writer.reader(name, parameters, formula(index(line, parameters.add("position", extent))));
}

int64_t power_of_two_for(double count, int64_t least, int64_t most) {
  int64_t power = least;
  while (power < most && static_cast<double>(power) < count) power *= 2;
  return power;
}

}  // namespace eaves::cuda
