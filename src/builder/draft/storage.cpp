// Values are placed in two sweeps. The backward one lets producers write straight into the results of concatenations,
// transposes and reshapes. The forward one lets readers look through such nodes, and converts what they cannot read.
#include <algorithm>
#include <ranges>

#include "base/math.h"
#include "base/text.h"
#include "builder/draft/layouts.h"
#include "builder/draft/strides.h"
#include "plan/footprint.h"

namespace eaves::builder {
namespace {

class Storage {
 public:
  explicit Storage(Draft& draft) : draft_(draft), layouts_(preferred_layouts(draft)) {}

  void assign() {
    Graph& graph = draft_.graph;
    for (const Value* input : graph.inputs()) allocate(*input, Buffer::Kind::Input);
    for (const Graph::Output& output : graph.outputs()) allocate(*output.value, Buffer::Kind::Output);

    const std::vector<Node*> nodes = graph.nodes();
    for (Node* node : std::views::reverse(nodes))
      if (node->primitive->destination != nullptr && draft_.takes_any_view(*node)) write_in_place(*node);
    for (Node* node : nodes) {
      if (node->has(Trait::View) && draft_.takes_any_view(*node)) read_in_place(*node);
      for (const Value* result : node->outputs)
        if (!is_placed(*result)) allocate(*result);
      if (std::ranges::all_of(node->outputs, [](const Value* result) { return is_empty(*result); }))
        draft_.stepless.insert(node);
      if (!draft_.stepless.contains(node)) convert_operands(*node);
    }
    graph.tidy();
  }

 private:
  bool is_placed(const Value& value) const { return draft_.views.contains(&value); }

  Layout layout_for(const Value& value) const {
    const auto found = layouts_.find(&value);
    return found != layouts_.end() ? found->second : Layout::row_major(value.rank());
  }

  /// The view that allocate() would give a value now.
  View own_view(const Value& value) const {
    return View::of(static_cast<int>(draft_.buffers.size()), draft_.stored_type(value), value.shape(),
                    layout_for(value));
  }

  int64_t room_for(const Expr& size) {
    if (const auto found = room_.find(size); found != room_.end()) return found->second;
    const int64_t most = room_[size] = largest(size);
    if (most < size->range.max && !has_tight_range(size)) {
      draft_.ceilings.push_back(
          {less_equal(size, most),
           text("a size exceeds the {} foreseen for it, which narrower ranges would avoid", most)});
    }
    return most;
  }

  void allocate(const Value& value, Buffer::Kind kind = Buffer::Kind::Activation) {
    const View& view = draft_.views[&value] = own_view(value);
    Shape at_most;
    for (const Expr& size : value.shape()) at_most.emplace_back(room_for(size));
    const Layout layout = layout_for(value);
    const Footprint extent = Footprint::of(View::of(0, view.dtype, at_most, layout), {});
    draft_.buffers.push_back({.kind = kind,
                              .device = draft_.device_of(value),
                              .bytes = round_up(extent.end() * extent.element_bytes, layout.row_alignment)});
  }

  bool readers_accept(const Value& value, const View& view) const {
    return std::ranges::all_of(wishes_for(draft_, value), [&](const Wish& wish) { return wish.is_met_by(view); });
  }

  /// Whether a value can live in `view`, which may store it wider than it needs, but not narrower.
  bool can_move_in(const Value& value, const View& view) const {
    if (value.constant || is_placed(value) || draft_.pinned.contains(&value)) return false;
    return (view.dtype == value.dtype() || view.dtype == draft_.stored_type(value)) && readers_accept(value, view);
  }

  /// Whether an operand can be computed straight into its part of `result`. If it would only be copied there, the
  /// node might as well do the copying, or be looked through.
  bool saves_a_copy(const Node& node, size_t operand, const View& result) const {
    const Value& value = *node.inputs[operand];
    const std::optional<View> part = view_of_operand(node, operand, result);
    if (!part || !can_move_in(value, *part)) return false;
    const Node& producer = *value.producer;
    if (!producer.has(Trait::Movement)) return true;
    return producer.primitive->destination != nullptr && saves_a_copy(producer, *part);
  }

  /// Each of the other operands needs a step to copy it, so several of them must not outweigh what is saved.
  bool saves_a_copy(const Node& node, const View& result) const {
    int64_t saved = 0;
    int64_t copied = 0;
    int copies = 0;
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      const bool is_saved = saves_a_copy(node, operand, result);
      (is_saved ? saved : copied) +=
          std::max<int64_t>(evaluate(product(node.inputs[operand]->shape()), draft_.optimal_sizes), 1);
      copies += is_saved ? 0 : 1;
    }
    return saved > 0 && (copies <= 1 || saved >= copied);
  }

  /// Whether nobody minds how a value is stored, so that it had better follow its operand than lead it.
  bool is_free(const Value& value) const {
    return !is_placed(value) && !draft_.pinned.contains(&value) &&
           std::ranges::none_of(wishes_for(draft_, value), [](const Wish& wish) { return wish.layout.has_value(); });
  }

  void write_in_place(Node& node) {
    const Value& result = *node.output();
    if (node.has(Trait::View) && is_free(result)) return;
    const View whole = is_placed(result) ? draft_.views.at(&result) : own_view(result);
    if (!saves_a_copy(node, whole)) return;

    std::vector<std::optional<View>> parts;
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      parts.push_back(view_of_operand(node, operand, whole));
      if (!parts.back() && !is_empty(*node.inputs[operand])) return;
    }

    if (!is_placed(result)) allocate(result);
    draft_.stepless.insert(&node);
    for (size_t operand = 0; operand < parts.size(); ++operand) {
      if (!parts[operand]) continue;
      if (!can_move_in(*node.inputs[operand], *parts[operand]))
        draft_.graph.set_input(node, operand,
                               draft_.add_copy(node.inputs[operand], draft_.device.at(&node), node.sources));
      draft_.views[node.inputs[operand]] = *parts[operand];
    }
  }

  void read_in_place(const Node& node) {
    const Value& result = *node.output();
    if (is_placed(result) || draft_.pinned.contains(&result) || node.inputs[0]->constant) return;
    const std::optional<View> view = view_of_result(node, draft_.views.at(node.inputs[0]));
    if (!view) return;
    // An input is converted alike whether or not it is transposed first, so that one tactic can absorb both cases.
    if (!readers_accept(result, *view) && draft_.buffers[view->buffer].kind != Buffer::Kind::Input) return;
    draft_.views[&result] = *view;
    draft_.stepless.insert(&node);
  }

  void convert_operands(Node& node) {
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      Value* value = node.inputs[operand];
      if (value->constant) continue;
      if (const Wish wish = wish_of(draft_, node, operand); !wish.is_met_by(draft_.views.at(value)))
        draft_.graph.set_input(node, operand, converted(value, wish, node));
    }
  }

  Value* converted(Value* value, const Wish& wish, const Node& reader) {
    std::vector<Value*>& copies = conversions_[value];
    for (Value* copy : copies)
      if (wish.is_met_by(draft_.views.at(copy))) return copy;

    const View& original = draft_.views.at(value);
    Value* copy = copies.emplace_back(draft_.add_copy(value, draft_.device.at(&reader), reader.sources));
    layouts_[copy] = wish.layout.value_or(layout_of(original, draft_.optimal_sizes));
    if (const DType dtype = wish.dtype.value_or(original.dtype); dtype != value->dtype()) draft_.narrow[copy] = dtype;
    if (is_empty(*copy)) draft_.stepless.insert(copy->producer);
    allocate(*copy);
    return copy;
  }

  Draft& draft_;
  std::unordered_map<const Value*, Layout> layouts_;
  std::unordered_map<Expr, int64_t, ExprHash> room_;
  std::unordered_map<const Value*, std::vector<Value*>> conversions_;
};

}  // namespace

void assign_storage(Draft& draft) { Storage(draft).assign(); }

}  // namespace eaves::builder
