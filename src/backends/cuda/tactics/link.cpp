#include "backends/cuda/tactics/link.h"

#include <algorithm>

#include "base/elements.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/quantization.h"
#include "plan/fusion.h"

namespace eaves::cuda {
namespace {

bool is_constant_by_channel(const Value& value, const Layer& layer) {
  const int axis = layer.node->is(ops::kMatMul) ? value.rank() - 1 : value.rank() - layer.node->output()->rank() + 1;
  return value.constant && product(value.shape()) == (axis >= 0 ? value.shape()[axis] : 1);
}

/// Whether an elementwise node's result never falls as those of its operands rise that are not constant.
class Slope {
 public:
  explicit Slope(const Node& node) : node_(node) {}

  bool never_falls(const Expr& part) const {
    if (!varies(part) || part.op() == Op::Argument) return true;
    const Expr& a = part->operands.front();
    const Expr& b = part->operands.back();
    if (!is_float(part.dtype()) && !is_float(a.dtype())) return false;  // Integers wrap.
    switch (part.op()) {
      case Op::Cast: return part.dtype() != DType::Bool && never_falls(a);
      case Op::Round:
      case Op::Add:
      case Op::Min:
      case Op::Max: return never_falls(a) && never_falls(b);
      case Op::Sub: return never_falls(a) && !varies(b);
      case Op::Mul: return (is_positive(a) && never_falls(b)) || (is_positive(b) && never_falls(a));
      case Op::Div: return is_positive(b) && never_falls(a);
      default: return false;
    }
  }

 private:
  bool varies(const Expr& part) const {
    bool found = false;
    visit(part, [&](const Expr& each) { found |= each.op() == Op::Argument && !node_.inputs[each->slot]->constant; });
    return found;
  }

  /// Or 0.
  bool is_positive(const Expr& factor) const {
    if (factor.is_constant()) return factor->real >= 0;
    if (factor.op() != Op::Argument || varies(factor)) return false;
    const Tensor& constant = node_.inputs[factor->slot]->constant.value();
    std::vector<float> values(constant.element_count());
    read_floats(constant, 0, values);
    return std::ranges::all_of(values, [](float value) { return value >= 0; });
  }

  const Node& node_;
};

}  // namespace

const Node* Link::sole_reader(const Site& site) const {
  const std::vector<Node*>& users = result().users;
  return users.size() == 1 && !site.graph->is_output(&result()) && site.is_open(users[0]) ? users[0] : nullptr;
}

bool Link::can_follow(const Node& first, const Site& site) const {
  const auto comes_of_first = [&](const Value* input) {
    return !match.covers(input->producer) && depends_on(*input, first, site);
  };
  return std::ranges::all_of(match.nodes, [&](const Node* node) {
    return node == layer.node || std::ranges::none_of(node->inputs, comes_of_first);
  });
}

bool Link::is_quantised() const { return ops::is_code(layer.input->dtype()) || ops::is_code(result().dtype()); }

bool Link::never_falls() const {
  return std::ranges::all_of(match.nodes, [&](const Node* node) {
    return node == layer.node || (node->is(ops::kElementwise) && Slope(*node).never_falls(ops::function_of(*node)));
  });
}

Links links_from(const Layer& layer, const Site& site) {
  Links links;
  for (Match& match : with_epilogues({layer.node}, *layer.node, site)) links.push_back({layer, std::move(match)});
  return links;
}

Link activated(const Layer& layer, const Site& site) { return {layer, with_activation(*layer.node, site)}; }

Link requantised(const Layer& layer, const Site& site) {
  Links links = links_from(layer, site);
  std::erase_if(links, [&](const Link& link) {
    const auto is_at_hand = [&](const Value* input) {
      return link.match.covers(input->producer) || is_constant_by_channel(*input, layer);
    };
    return std::ranges::any_of(link.match.nodes, [&](const Node* node) {
      return node != layer.node && !std::ranges::all_of(node->inputs, is_at_hand);
    });
  });
  return links.back().is_quantised() ? links.back() : activated(layer, site);
}

Match match_of(const Links& links, const Site& site) {
  Nodes nodes;
  for (const Link& link : links) nodes.insert(nodes.end(), link.match.nodes.begin(), link.match.nodes.end());
  return Match::of(std::move(nodes), site);
}

std::optional<Layer> pointwise_layer(const Node* node, Multiply multiply, const Site& site) {
  if (!site.is_open(node) || !node->has(Trait::Contraction) || site.multiply.at(node) != multiply) return std::nullopt;
  const std::optional<Layer> layer = Layer::of(*node);
  return layer && layer->groups == 1 && layer->y.is_pointwise() && layer->x.is_pointwise() ? layer : std::nullopt;
}

}  // namespace eaves::cuda
