#include "builder/draft/layouts.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "builder/draft/strides.h"

namespace eaves::builder {
namespace {

using Layouts = std::unordered_map<const Value*, Layout>;

LayoutWishes layout_wishes(const Draft& draft, const Node& node) {
  if (!draft.takes_any_view(node)) return {};
  return draft.backend_of(node).wishes(node, node.has(Trait::Contraction) ? draft.multiply.at(&node) : Multiply::Exact);
}

/// Readers come first, since the producer can write any view. Where they disagree, its own wish decides.
std::optional<Layout> wished_layout(const Draft& draft, const Value& value) {
  std::vector<Layout> wanted;
  for (const Wish& wish : wishes_for(draft, value))
    if (wish.layout) wanted.push_back(*wish.layout);
  std::optional<Layout> layout;
  if (&value == value.producer->output()) layout = layout_wishes(draft, *value.producer).output;

  const auto agrees = [&](const Layout& other) { return layout && other.order == layout->order; };
  if (!wanted.empty() && std::ranges::none_of(wanted, agrees)) layout = wanted.front();
  for (const Layout& other : wanted)
    if (agrees(other)) layout->row_alignment = std::lcm(layout->row_alignment, other.row_alignment);
  return layout;
}

/// Rows of one element are not worth padding unless a kernel asks for it.
Layout adapted(Layout layout, const Value& value) {
  if (!layout.order.empty() && value.shape()[layout.order.back()] == 1) layout.row_alignment = 1;
  return layout;
}

std::optional<Layout> layout_through_view(const Draft& draft, const Node& node, const Layouts& layouts) {
  const Value& source = *node.inputs[0];
  if (source.constant) return std::nullopt;
  const auto found = layouts.find(&source);
  const Layout layout = found != layouts.end() ? Layout{found->second.order} : Layout::row_major(source.rank());
  const std::optional<View> view = view_of_result(node, View::of(0, source.dtype(), source.shape(), layout));
  return view ? std::optional(layout_of(*view, draft.optimal_sizes)) : std::nullopt;
}

std::optional<Layout> layout_through_axes(const Node& node, const Value& result, const Layouts& layouts) {
  for (const Value* operand : node.inputs) {
    // An operand that is broadcast is small, and its layout says nothing about the axes that it lacks.
    const bool leads =
        node.has(Trait::Elementwise) ? operand->shape() == result.shape() : operand->rank() == result.rank();
    if (leads && layouts.contains(operand)) return adapted(layouts.at(operand), result);
  }
  return std::nullopt;
}

}  // namespace

bool Wish::is_met_by(const View& view) const {
  return dtype.value_or(view.dtype) == view.dtype && (!layout || view.conforms_to(*layout));
}

Wish wish_of(const Draft& draft, const Node& node, size_t operand) {
  Wish wish;
  if (LayoutWishes layouts = layout_wishes(draft, node); operand < layouts.inputs.size())
    wish.layout = std::move(layouts.inputs[operand]);
  if (node.has(Trait::Contraction) && operand < 2) wish.dtype = draft.operand_type(node, *node.inputs[operand]);
  return wish;
}

std::vector<Wish> wishes_for(const Draft& draft, const Value& value) {
  std::vector<Wish> wishes;
  for (const Node* user : value.users)
    for (size_t operand = 0; operand < user->inputs.size(); ++operand)
      if (user->inputs[operand] == &value) wishes.push_back(wish_of(draft, *user, operand));
  return wishes;
}

Layouts preferred_layouts(const Draft& draft) {
  Layouts layouts;
  const std::vector<Node*> nodes = draft.graph.nodes();
  for (const Node* node : nodes) {
    for (const Value* result : node->outputs) {
      if (draft.pinned.contains(result)) continue;
      std::optional<Layout> layout = wished_layout(draft, *result);
      if (!layout && node->has(Trait::KeepsAxes))
        layout = layout_through_axes(*node, *result, layouts);
      else if (!layout && node->has(Trait::View))
        layout = layout_through_view(draft, *node, layouts);
      if (layout) layouts[result] = std::move(*layout);
    }
  }

  // What nothing upstream cares about follows what is downstream.
  for (const Node* node : std::views::reverse(nodes)) {
    if (!node->has(Trait::KeepsAxes) || !layouts.contains(node->output())) continue;
    for (const Value* operand : node->inputs)
      if (operand->rank() == node->output()->rank() && !operand->constant && !draft.pinned.contains(operand))
        layouts.try_emplace(operand, adapted(layouts.at(node->output()), *operand));
  }
  return layouts;
}

}  // namespace eaves::builder
