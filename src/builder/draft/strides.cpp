#include "builder/draft/strides.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"

namespace eaves::builder {
namespace {

/// No position depends on the stride of an axis of size 1. It gets the one that an outermost axis would have.
void fill_free_strides(View& view) {
  Expr span = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    if (const Expr reach = view.strides[axis] * view.shape[axis]; reach->range.max > span->range.max) span = reach;
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    if (view.shape[axis] == 1) view.strides[axis] = span;
}

/// A view of `shape` whose element `index` is element `mapped` of `base`, if that mapping is affine and never runs
/// backwards.
std::optional<View> affine_view(const View& base, const Index& mapped, const Shape& shape, const Index& index) {
  const Expr position = dot(mapped, base.strides) + base.offset;
  if (position->reads_data) return std::nullopt;

  Substitution origin;
  for (const Expr& variable : index)
    if (!variable.is_constant()) origin[variable->name] = 0;
  View view{.buffer = base.buffer, .dtype = base.dtype, .shape = shape, .offset = substitute(position, origin)};
  for (const Expr& variable : index) {
    Substitution one_step = origin;
    if (!variable.is_constant()) one_step[variable->name] = 1;
    view.strides.push_back(substitute(position, one_step) - view.offset);
    if (view.strides.back()->range.min < 0) return std::nullopt;
  }
  if (dot(index, view.strides) + view.offset != position) return std::nullopt;
  fill_free_strides(view);
  return view;
}

/// Unlike compose(), this leaves out a node's assumption, which is a condition of the plan.
class PlainLoads final : public Operands {
 public:
  explicit PlainLoads(DType dtype) : dtype_(dtype) {}

  Expr load(size_t operand, const Index& index, const Expr& guard) override {
    return Expr::load(static_cast<int>(operand), dtype_, index, guard);
  }
  Expr reduce(Op /*combiner*/, const Shape& /*extents*/, const std::function<Expr(const Index&)>& /*body*/) override {
    broken("a view does not reduce");
  }

 private:
  DType dtype_;
};

/// Tries up to `tries` values of each symbol, evenly spread from one end of its range to the other.
int64_t search_largest(const Expr& size, std::span<const Expr> symbols, int64_t tries, Bindings& sizes) {
  if (symbols.empty()) return evaluate(size, sizes);
  const Interval range = symbols[0]->range;
  int64_t most = 0;
  const int64_t gaps = std::min(tries - 1, range.max - range.min);
  for (int64_t step = 0; step <= gaps; ++step) {
    sizes[symbols[0]->name] = range.min + (range.max - range.min) * step / gaps;
    most = std::max(most, search_largest(size, symbols.subspan(1), tries, sizes));
  }
  return most;
}

}  // namespace

bool is_empty(const Value& value) { return std::ranges::find(value.shape(), Expr(0)) != value.shape().end(); }

std::optional<View> view_of_result(const Node& node, const View& operand) {
  const Value& result = *node.output();
  if (is_empty(result)) return std::nullopt;
  const Index index = index_variables("%i", result.shape());
  PlainLoads loads(result.dtype());
  const Expr element = node.primitive->element(node, index, loads);
  if (element.op() != Op::Load || element->slot != 0 || !always(element.operand(0))) return std::nullopt;
  return affine_view(operand, Index(element->operands.begin() + 1, element->operands.end()), result.shape(), index);
}

std::optional<View> view_of_operand(const Node& node, size_t operand, const View& result) {
  const Value& part = *node.inputs[operand];
  if (is_empty(part)) return std::nullopt;
  const Index index = index_variables("%i", part.shape());
  return affine_view(result, node.primitive->destination(node, operand, index), part.shape(), index);
}

Layout layout_of(const View& view, const Bindings& sizes) {
  Layout layout = Layout::row_major(static_cast<int>(view.shape.size()));
  const Dims strides = evaluate(view.strides, sizes);
  std::ranges::stable_sort(layout.order, std::greater(), [&](int64_t axis) {
    return strides[axis] == 0 ? std::numeric_limits<int64_t>::max() : strides[axis];
  });
  return layout;
}

bool has_tight_range(const Expr& size) {
  bool uses_floats = false;
  visit(size, [&](const Expr& part) { uses_floats |= is_float(part.dtype()); });
  return size->range.max < kMaxSize && !uses_floats;
}

int64_t largest(const Expr& size) {
  constexpr int64_t kMostTries = 1 << 16;
  constexpr double kSampleSize = 1 << 12;
  std::vector<Expr> symbols;
  double combinations = 1;
  visit(size, [&](const Expr& part) {
    if (part.op() != Op::Symbol) return;
    symbols.push_back(part);
    combinations *= static_cast<double>(part->range.max - part->range.min + 1);
  });

  // Range analysis is safe but may be loose. It is exact for nearly all sizes, which grow with their symbols.
  Bindings sizes;
  const int64_t at_ends = search_largest(size, symbols, 2, sizes);
  if (at_ends == size->range.max) return at_ends;
  if (combinations <= kMostTries) return search_largest(size, symbols, kMostTries, sizes);
  if (has_tight_range(size)) return size->range.max;
  const auto tries = static_cast<int64_t>(std::pow(kSampleSize, 1 / static_cast<double>(symbols.size())));
  return search_largest(size, symbols, std::max<int64_t>(tries, 2), sizes);
}

}  // namespace eaves::builder
