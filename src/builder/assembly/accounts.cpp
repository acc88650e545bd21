#include "builder/assembly/accounts.h"

#include <algorithm>

#include "base/elements.h"
#include "ops/products.h"
#include "plan/account.h"
#include "plan/layer_geometry.h"

namespace eaves::builder {
namespace {

Expr count_of(const Value& value) { return product(value.shape()); }

/// How many elements of each tensor a match must touch. A gather from a table or a strided layer skips most of them.
class Demand {
 public:
  Demand(const Match& match, const Site& site) : match_(match), sizes_(site.optimal_sizes) {}

  /// The smaller at the optimal sizes, which keeps the expressions short.
  Expr smaller(const Expr& a, const Expr& b) const { return evaluate(b, sizes_) < evaluate(a, sizes_) ? b : a; }

  Expr of(const Value& value) {
    if (const auto known = known_.find(&value); known != known_.end()) return known->second;
    if (std::ranges::count(match_.outputs, &value) > 0) return count_of(value);
    Expr wanted;
    for (const Node* node : match_.nodes)
      if (std::ranges::count(node->inputs, &value) > 0) wanted = wanted + by(*node, value);
    return known_[&value] = smaller(count_of(value), wanted);
  }

 private:
  Expr by(const Node& reader, const Value& operand) {
    if (const auto layer = LayerGeometry::of(reader); layer && layer->input == &operand)
      return layer->rows() * layer->taps() * layer->in_channels;
    const bool loops = reader.has(Trait::Reduction) || reader.primitive->element == nullptr;
    return loops ? count_of(operand) : of(*reader.output());
  }

  const Match& match_;
  const Bindings& sizes_;
  std::unordered_map<const Value*, Expr> known_;
};

/// A broadcast has fewer in memory than in its shape.
Expr stored_elements(const View& view) {
  Expr count = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    if (view.strides[axis] != 0) count = count * view.shape[axis];
  return count;
}

void count_bytes(Account& account, const Step& step, const Winner& winner) {
  const Match& match = winner.option->match;
  Demand demand(match, *winner.option->site);
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const View& view = step.inputs[i];
    const int64_t width = byte_size(view.dtype, 1);
    if (const auto* value = std::get_if<const Value*>(&winner.kernel.inputs[i])) {
      account.activation_bytes =
          account.activation_bytes + demand.smaller(stored_elements(view), demand.of(**value)) * width;
      continue;
    }
    const std::vector<const Value*>& sources = std::get<PackedConstant>(winner.kernel.inputs[i]).sources;
    const bool is_sampled = sources.size() == 1 && demand.of(*sources[0]) != count_of(*sources[0]);
    account.weight_bytes = account.weight_bytes + (is_sampled ? demand.of(*sources[0]) : stored_elements(view)) * width;
  }
  for (const View& view : std::span(step.outputs).first(match.outputs.size()))
    account.activation_bytes = account.activation_bytes + stored_elements(view) * byte_size(view.dtype, 1);
  if (step.graph == nullptr) return;
  for (const Value* input : match.inputs)  // An interpreted graph holds its own constants.
    if (input->constant) account.weight_bytes = account.weight_bytes + demand.of(*input) * byte_size(input->dtype(), 1);
}

void count_operations(Account& account, const Winner& winner) {
  const auto& [ratio, is_plain] = winner.kernel.arithmetic;
  account.product_ratio = ratio;
  for (const Node* node : winner.option->match.nodes) {
    if (node->primitive->flops == nullptr) continue;
    Expr& total = ops::sums_products(*node) ? account.product_flops : account.other_flops;
    total = total + node->primitive->flops(*node);
    if (!node->has(Trait::Contraction)) continue;
    const Site& site = *winner.option->site;
    const Value* input = node->inputs[0];
    const bool reads_float32 = (input->constant ? input->dtype() : site.view(input).dtype) == DType::Float32;
    if (!is_plain) account.multiply = std::max(account.multiply, site.multiply.at(node));
    if (!is_plain || !reads_float32) account.operands = std::max(account.operands, site.multiply.at(node));
  }
}

std::vector<Role> roles_in(const Step& step, const Match& match) {
  std::unordered_map<std::string_view, Role> computed;
  for (const Node* node : match.nodes)
    for (const auto& source : node->sources)
      if (ops::sums_products(*node) || !computed.contains(source->name))
        computed[source->name] = ops::sums_products(*node) ? Role::Product : Role::Computed;
  std::vector<Role> roles;
  for (const std::string& name : step.source_nodes)
    roles.push_back(computed.contains(name) ? computed.at(name) : Role::Viewed);
  return roles;
}

/// Finds why two steps, of which the second waits for the first, are not one.
class Boundaries {
 public:
  explicit Boundaries(std::span<const Option> options) {
    for (const Option& option : options)
      if (option.match.nodes.size() > 1) offers_from_[option.match.nodes.front()].push_back(&option.match);
  }

  Apart between(const Option& first, const Option& second, bool waits_for_others) const {
    if (first.backend != second.backend) return Apart::Device;
    const Match& before = first.match;
    const Match& after = second.match;
    if (was_offered(before, after)) return Apart::Slower;

    const auto loops = [](const Node* node) { return node->has(Trait::Reduction) || !node->primitive->element; };
    const auto multiplies = [](const Node* node) { return ops::sums_products(*node); };
    const bool is_layer = std::ranges::any_of(after.nodes, multiplies);
    if (is_layer && std::ranges::any_of(before.nodes, multiplies)) return Apart::Layers;
    if (is_layer) return Apart::Rereads;
    if (std::ranges::any_of(after.nodes, loops) && std::ranges::any_of(before.nodes, loops)) return Apart::Gathers;

    const auto direct = std::ranges::find_first_of(before.outputs, after.inputs);
    if (direct == before.outputs.end()) return Apart::Rearranged;
    const auto is_covered = [&](const Node* user) { return after.covers(user); };
    const auto keeps_places = [](const Node* user) { return user->has(Trait::Elementwise); };
    if (first.site->graph->is_output(*direct)) return Apart::Output;
    if (!std::ranges::all_of((*direct)->users, is_covered)) return Apart::Shared;
    if (std::ranges::any_of(after.nodes, loops)) return Apart::Gathers;
    if (!std::ranges::all_of((*direct)->users, keeps_places)) return Apart::Rearranged;
    return waits_for_others ? Apart::Joins : Apart::NoKernel;
  }

 private:
  bool was_offered(const Match& before, const Match& after) const {
    const auto covers_both = [&](const Match* offer) {
      const auto is_covered = [&](const Node* node) { return offer->covers(node); };
      return std::ranges::all_of(before.nodes, is_covered) && std::ranges::all_of(after.nodes, is_covered);
    };
    return std::ranges::any_of(std::array{before.nodes.front(), after.nodes.front()}, [&](const Node* start) {
      return offers_from_.contains(start) && std::ranges::any_of(offers_from_.at(start), covers_both);
    });
  }

  std::unordered_map<const Node*, std::vector<const Match*>> offers_from_;  ///< By first node.
};

}  // namespace

void write_accounts(Plan& plan, std::span<const Winner> winners, std::span<const Option> options,
                    std::string_view region) {
  std::unordered_map<std::string, const Winner*> by_key;
  for (const Winner& winner : winners) by_key[choice_key(*winner.option, region)] = &winner;
  const Boundaries boundaries(options);

  for (Step& step : plan.steps) {
    if (step.kind != Step::Kind::Compute) continue;
    const Winner& winner = *by_key.at(step.choice_key);
    Account account{.tasks = winner.kernel.tasks, .roles = roles_in(step, winner.option->match)};
    count_operations(account, winner);
    count_bytes(account, step, winner);
    if (!step.after.empty()) {
      const Step& before = plan.steps[step.after.back()];
      account.apart = before.kind != Step::Kind::Compute ? Apart::Device
                                                         : boundaries.between(*by_key.at(before.choice_key)->option,
                                                                              *winner.option, step.after.size() > 1);
    }
    step.account = account.to_attributes();
  }
}

}  // namespace eaves::builder
