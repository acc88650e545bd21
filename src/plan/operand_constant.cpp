#include "plan/operand_constant.h"

#include <algorithm>

#include "base/text.h"
#include "ops/host/strided.h"
#include "ops/permutation.h"

namespace eaves {
namespace {

Layout layout_for(const Value& constant, const Site& site) {
  Layout layout = Layout::row_major(constant.rank());
  const auto is_elementwise = [](const Node* user) { return user->has(Trait::Elementwise); };
  if (constant.users.empty() || !std::ranges::all_of(constant.users, is_elementwise) || bit_width(constant.dtype()) < 8)
    return layout;
  const auto result = site.views.find(constant.users[0]->output());
  if (result == site.views.end()) return layout;

  // Broadcasting aligns the last axes. Those of size 1 may lie anywhere, and so keep their places.
  const Dims strides = evaluate(result->second.strides, site.optimal_sizes);
  const auto is_long = [&](int64_t axis) { return constant.shape()[axis] != 1; };
  Dims sorted;
  std::ranges::copy_if(layout.order, std::back_inserter(sorted), is_long);
  std::ranges::stable_sort(sorted, std::greater(), [&](int64_t axis) { return strides.end()[axis - constant.rank()]; });
  auto next = sorted.begin();
  for (int64_t& axis : layout.order)
    if (is_long(axis)) axis = *next++;
  return layout;
}

}  // namespace

OperandConstant OperandConstant::of(const Value& constant, const Site& site) {
  const Layout layout = layout_for(constant, site);
  const auto pack = [tensor = constant.constant.value(), order = layout.order] {
    if (std::ranges::is_sorted(order)) return tensor.aligned();
    const Dims& shape = tensor.shape();
    return ops::Strided(tensor, ops::permuted(shape, order), ops::permuted(ops::dense_strides(shape), order))
        .gathered();
  };
  return {layout, {{&constant}, text("axes {}", join(layout.order, " ")), pack}};
}

}  // namespace eaves
