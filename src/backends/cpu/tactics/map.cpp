#include <algorithm>

#include "backends/cpu/tactics/columns.h"
#include "backends/cpu/tactics/cost.h"
#include "backends/cpu/tactics/step_writer.h"
#include "backends/cpu/tactics/tactics.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "plan/fusion.h"

namespace eaves::cpu {
namespace {

constexpr size_t kMostNodes = 24;

/// None for a node that is no plain reduction, nor the search for an extremum's position.
Dims reduced_axes(const Node& node) {
  if (node.is(ops::kArgReduce)) return {ops::axis_of(node)};
  return node.is(ops::kReduce) ? ops::axes_of(node) : Dims();
}

/// Whether a reduction's terms along an axis serve better as columns than its results do.
bool is_best_along(const Node& reduction, int64_t axis, const Site& site) {
  const Value* terms = reduction.inputs[0];
  if (optimal(product(reduction.output()->shape()), site) < kShortRow) return true;
  return optimal(terms->shape()[axis], site) >= kShortRow && (terms->constant || site.view(terms).strides[axis] == 1);
}

/// The axis along which a node reduces last, if that makes good columns, and whole rows of it fit into a block.
std::optional<int64_t> row_axis_of(const Node& node, const Site& site) {
  const Dims axes = reduced_axes(node);
  if (axes.empty()) return std::nullopt;
  const int64_t axis = axes.back();
  const Expr& length = node.inputs[0]->shape()[axis];
  const bool fits = length != 1 && length->range.max <= kLongestRow;
  return fits && is_best_along(node, axis, site) ? std::optional(axis) : std::nullopt;
}

/// Ever larger groups that end in `last`, of elementwise nodes and reductions along one axis of one shape. Each row of
/// that shape then passes through all of them at once, as in a softmax or a layer norm.
std::vector<Nodes> row_groups_of(const Node& last, const Site& site) {
  const Shape& shape = last.output()->shape();
  Nodes nodes{&last};
  std::optional<int64_t> axis;
  const auto can_join = [&](const Value& value) {
    const Node* node = value.producer;
    const auto is_in = [&](const Node* other) { return holds(nodes, other); };
    if (!site.is_open(node) || is_in(node) || site.graph->is_output(&value) || !std::ranges::all_of(value.users, is_in))
      return false;
    if (node->has(Trait::Elementwise)) return value.rank() == last.output()->rank();
    const std::optional<int64_t> own = row_axis_of(*node, site);
    return own && axis.value_or(*own) == own && reduced_axes(*node).size() == 1 && node->inputs[0]->shape() == shape;
  };

  std::vector<Nodes> groups;
  while (last.has(Trait::Elementwise) && nodes.size() < kMostNodes) {
    const Node* latest = nullptr;
    for (const Node* node : nodes)
      for (const Value* input : node->inputs)
        if (can_join(*input) && (latest == nullptr || site.open_nodes.at(input->producer) > site.open_nodes.at(latest)))
          latest = input->producer;
    if (latest == nullptr) break;
    nodes.push_back(latest);
    if (!axis) axis = row_axis_of(*latest, site);
    if (axis) groups.push_back(nodes);
  }
  return groups;
}

/// The reduction along whose last axis the columns run, or null if they run along the result.
const Node* folded_in(const Match& match, const Site& site) {
  const auto found =
      std::ranges::find_if(match.nodes, [&](const Node* node) { return row_axis_of(*node, site).has_value(); });
  return found != match.nodes.end() ? *found : nullptr;
}

/// The number of terms, if a node reduces one axis that is long, and may be too long for a block.
std::optional<Expr> long_row_of(const Node& node, const Site& site) {
  constexpr double kLongRow = 2048;
  const Dims axes = reduced_axes(node);
  if (axes.size() != 1) return std::nullopt;
  const int64_t axis = axes[0];
  const Expr& length = node.inputs[0]->shape()[axis];
  return optimal(length, site) >= kLongRow && is_best_along(node, axis, site) ? std::optional(length) : std::nullopt;
}

/// An interpolation reads each element many times, and would compute it as often.
bool feeds_an_interpolation(const Node& node, const Nodes& group) {
  return !node.has(Trait::View) && std::ranges::any_of(node.output()->users, [&](const Node* user) {
    return holds(group, user) && user->is(ops::kResize) && user->primitive->flops(*user) != 0;
  });
}

/// About how many elements the match reads.
Expr work_of(const Match& match) {
  const Node& last = *match.nodes.back();
  return last.has(Trait::Reduction) && last.primitive->flops != nullptr ? last.primitive->flops(last)
                                                                        : product(last.output()->shape());
}

Kernel generate(const Match& match, const Site& site) {
  const Shape& shape = match.outputs[0]->shape();
  const Index index = index_variables("%i", shape);
  StepWriter writer("map", match, site);
  Formula formula = writer.formula_at(index);

  // The result is written in the order in which it is stored.
  const Node* folded = folded_in(match, site);
  const int64_t row_axis = folded != nullptr ? row_axis_of(*folded, site).value() : -1;
  const Dims strides = evaluate(site.view(match.outputs[0]).strides, site.optimal_sizes);
  Dims order = Layout::row_major(static_cast<int>(shape.size())).order;
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return strides[axis]; });
  for (const int64_t axis : order) {
    if (index[axis].is_constant() || axis == row_axis) continue;
    formula.variables.push_back(index[axis]);
    formula.extents.push_back(shape[axis]);
  }

  if (folded != nullptr) {
    formula.whole_rows = true;
    formula.extents.push_back(folded->inputs[0]->shape()[row_axis]);
    formula.variables.push_back(index_variables("%i", folded->inputs[0]->shape())[row_axis]);
  } else if (const std::optional<Expr> length = long_row_of(*match.nodes.back(), site)) {
    fold_in_pieces(formula, *length);
  } else if (formula.variables.empty()) {
    formula.variables = {0};
    formula.extents = {1};
  } else {
    choose_columns(formula, site);
    if (match.nodes.back()->is(ops::kIndexedReduce)) avoid_gathers(formula, site);
  }
  writer.set(formula);
  writer.set("elements", work_of(match));
  return writer.finish();
}

class MapTactic final : public CpuTactic {
 public:
  explicit MapTactic(const Kernels& kernels) : CpuTactic("map", kernels) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    if (anchor.has(Trait::Contraction) || anchor.primitive->element == nullptr || is_quadratic_as_a_map(anchor))
      return {};
    if (const std::optional<LayerGeometry> layer = layer_of(anchor); layer && is_window(*layer, site)) return {};
    std::vector<Match> matches;
    for (Nodes& nodes : prologues_of(anchor, site)) {
      if (feeds_an_interpolation(*nodes.back(), nodes)) break;
      matches.push_back(Match::of(std::move(nodes), site));
    }
    for (Nodes& nodes : row_groups_of(anchor, site)) matches.push_back(Match::of(std::move(nodes), site));
    return matches;
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    return {
        {folded_in(match, site) != nullptr ? "whole rows" : "blocks",
         overhead_us(match, site, kernels()) + arithmetic_us(kElementCost * optimal(work_of(match), site), kernels()),
         [match, &site] { return generate(match, site); }}};
  }
};

}  // namespace

bool is_quadratic_as_a_map(const Node& node) {
  constexpr int64_t kLongestSearch = 4;
  if (!node.is(ops::kCumulate) && !node.is(ops::kScatter)) return false;
  return node.inputs.back()->shape()[ops::axis_of(node)]->range.max > kLongestSearch;
}

std::unique_ptr<Tactic> map_tactic(const Kernels& kernels) { return std::make_unique<MapTactic>(kernels); }

}  // namespace eaves::cpu
