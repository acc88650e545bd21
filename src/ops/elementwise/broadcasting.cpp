#include "ops/checks.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"

namespace eaves::ops {
namespace {

Expr stretches_to(const Expr& size, const Expr& result) { return agree(size, result) | agree(size, 1); }

/// Whether a size comes from read_integers(), the only symbols that may be negative. Plans know it as a constant.
bool is_read_exactly(const Expr& size) {
  bool found = false;
  visit(size, [&](const Expr& part) { found |= part.op() == Op::Symbol && part->range.min < 0; });
  return found;
}

/// The size that two sizes broadcast to, whichever of them is 1.
Expr either(const Expr& a, const Expr& b) { return select(equal(a, 1), b, a); }

/// Whether `size` is `part`, or what either() made of it and others.
bool includes(const Expr& size, const Expr& part) {
  return size == part || (size.op() == Op::Select && size.operand(0) == equal(size.operand(2), 1) &&
                          (includes(size.operand(1), part) || includes(size.operand(2), part)));
}

/// Whether `a` is seen to be 1 where `b` is larger. Most sizes that meet are one size in two spellings, and taking
/// either keeps all that follows simple; so only a counterexample calls for more. A miss is refused by the run.
bool is_seen_to_stretch(const Expr& a, const Expr& b) {
  std::map<std::string, Interval> symbols;
  for (const Expr& size : {a, b})
    visit(size, [&](const Expr& part) {
      if (part.op() == Op::Symbol) symbols.emplace(part->name, part->range);
    });
  // The rows that one mask selects from several tensors are counted once for each.
  if (std::ranges::count_if(symbols, [](const auto& symbol) { return is_data_size(symbol.first); }) > 1) return false;

  const auto stretches = [&](const auto& value_of) {
    Bindings sizes;
    for (const auto& [name, range] : symbols) sizes[name] = std::clamp<int64_t>(value_of(name), range.min, range.max);
    return evaluate(a, sizes) == 1 && evaluate(b, sizes) > 1;
  };
  constexpr int64_t kOrdinary = 192;
  return stretches([](const std::string&) { return kOrdinary; }) ||
         stretches([&](const std::string& name) { return mentions(a, name) ? 1 : kOrdinary; });
}

/// Where both could be the result, a constant says more than a symbol does.
std::optional<Expr> broadcast_sizes(const Expr& a, const Expr& b) {
  if (a == 1 || includes(b, a)) return b;
  if (b == 1 || includes(a, b)) return a;
  if (!a.is_constant() && !b.is_constant() && (is_read_exactly(a) || is_read_exactly(b) || is_seen_to_stretch(a, b)))
    return either(a, b);
  const bool a_serves = possibly(stretches_to(b, a));
  const bool b_serves = possibly(stretches_to(a, b));
  if (b_serves && (!a_serves || b.is_constant())) return b;
  if (a_serves) return a;
  return std::nullopt;
}

}  // namespace

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const auto size = broadcast_sizes(a[a.size() - back], b[b.size() - back]);
    if (!size)
      fail(ErrorKind::BadInput, "the shapes {} and {} cannot be broadcast together", to_string(a), to_string(b));
    result[result.size() - back] = *size;
  }
  return result;
}

Index broadcast_index(const Index& index, const Shape& shape) {
  Index result(index.end() - std::ssize(shape), index.end());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 1) result[axis] = 0;
  return result;
}

Index broadcast_index(const Index& index, const Shape& shape, const Shape& result) {
  Index clamped = broadcast_index(index, shape);
  const size_t added = result.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1 && shape[axis] != result[added + axis]) clamped[axis] = min(clamped[axis], shape[axis] - 1);
  return clamped;
}

Expr broadcasts_to(const Shape& shape, const Shape& result) {
  if (shape.size() > result.size()) return Expr::boolean(false);
  Expr fits = Expr::boolean(true);
  const size_t added = result.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) fits = fits & stretches_to(shape[axis], result[added + axis]);
  return fits;
}

}  // namespace eaves::ops
