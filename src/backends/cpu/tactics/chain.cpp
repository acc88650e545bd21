#include <algorithm>
#include <cmath>

#include "backends/cpu/operations/operation.h"
#include "backends/cpu/tactics/cost.h"
#include "backends/cpu/tactics/filters.h"
#include "backends/cpu/tactics/step_writer.h"
#include "backends/cpu/tactics/tactics.h"
#include "base/math.h"
#include "ops/elementwise.h"
#include "ops/window.h"
#include "plan/fusion.h"

namespace eaves::cpu {
namespace {

/// Under a head with a wider filter, narrower images fit into the cache whole, and other methods are faster.
constexpr double kShortestLine = 24;

bool is_clamp(const Node& node) {
  if (!node.is(ops::kElementwise) || node.inputs.size() != 1) return false;
  Expr function = ops::function_of(node);
  peel_clamp(function);
  return function.op() == Op::Argument;
}

/// The only node that reads a node's result, if that can be left unstored.
const Node* sole_user(const Node& node, const Site& site) {
  const Value* result = node.output();
  return result->users.size() == 1 && !site.graph->is_output(result) && site.is_open(result->users[0])
             ? result->users[0]
             : nullptr;
}

/// A layer, and the clamp after it if there is one.
Nodes with_clamp(const Node& layer, const Site& site) {
  const Node* user = sole_user(layer, site);
  return user != nullptr && is_clamp(*user) ? Nodes{&layer, user} : Nodes{&layer};
}

/// The layer that takes over from another within a chain.
std::optional<LayerGeometry> layer_after(const Node& layer, const Site& site) {
  const Node* user = sole_user(*with_clamp(layer, site).back(), site);
  return user != nullptr ? LayerGeometry::of(*user) : std::nullopt;
}

bool is_dense(const LayerGeometry& layer, const Site& site) {
  return layer.node->is(ops::kConv) && layer.groups == 1 && !is_window(layer, site) &&
         site.view(layer.input).dtype == DType::Float32;
}

struct Chain {
  std::optional<LayerGeometry> head;
  LayerGeometry window;
  std::optional<LayerGeometry> tail;

  /// The longest that starts at `first`.
  static std::optional<Chain> from(const Node& first, const Site& site) {
    std::optional<LayerGeometry> head;
    std::optional<LayerGeometry> window = LayerGeometry::of(first);
    if (window && is_dense(*window, site)) head = std::exchange(window, layer_after(first, site));
    if (!window || !is_window(*window, site) || window->input->rank() != 4 ||
        (head && head->taps() > 1 && optimal(window->x.in, site) < kShortestLine))
      return std::nullopt;
    std::optional<LayerGeometry> tail = layer_after(*window->node, site);
    if (tail && !(is_dense(*tail, site) && tail->y.is_pointwise() && tail->x.is_pointwise())) tail.reset();
    // Each few lines pass over the tail's weights, unless they are sliced.
    if (tail && head && head->taps() > 1 && tail->in_channels * tail->out_channels > kCachedFloats) tail.reset();
    return Chain{head, *window, tail};
  }

  static Chain of(const Match& match, const Site& site) {
    Chain chain = from(anchor_of(match), site).value();
    if (chain.tail && !match.covers(chain.tail->node)) chain.tail.reset();
    return chain;
  }
};

void add_link(StepWriter& writer, const std::string& name, const Node& layer, const Site& site) {
  const Node& last = *with_clamp(layer, site).back();
  Expr function = &last != &layer ? ops::function_of(last) : Expr();
  const auto [low, high] = peel_clamp(function);
  writer.set(name + "_bias", writer.add_bias(layer));
  writer.set(name + "_low", low);
  writer.set(name + "_high", high);
}

Kernel generate(const Match& match, const Site& site, int64_t halves, const Kernels& kernels) {
  const auto [head, window, tail] = Chain::of(match, site);
  StepWriter writer("chain", match, site);
  writer.add(*head.value_or(window).input);
  if (head) {
    writer.add(direct_filters(*head, site, kernels));
    writer.set_geometry("convolution", *head);
    add_link(writer, "convolution", *head->node, site);
  }
  writer.add_window(window);
  writer.set("halves", halves);
  if (tail) {
    writer.set("tail_weights", writer.add(direct_filters(*tail, site, kernels)));
    add_link(writer, "window", *window.node, site);
  }
  writer.add_epilogue(*tail.value_or(window).node);
  return writer.finish();
}

/// For a pair of threads, of which the one with more to do sets the time.
double estimate_us(const Chain& chain, int64_t halves, const Site& site, const Kernels& kernels) {
  const auto& [head, window, tail] = chain;
  const auto us_of = [&](const std::optional<LayerGeometry>& layer) {
    return layer ? Method::of(*layer, 1, site, kernels).us : 0;
  };
  const double us = us_of(head) + window_us(window, site, kernels) + us_of(tail);
  const auto larger_half = [](double whole) { return 2 * std::ceil(whole / 2) / std::max(whole, 1.0); };
  if (halves > 1) {
    const double exchanged =
        optimal(head->rows() * head->in_channels + (tail ? 2 * tail->rows() * tail->out_channels : 0), site);
    return us * larger_half(static_cast<double>(ceil_div(window.in_channels, kernels.panel))) + exchange_us(exchanged);
  }
  const auto shared_lines = static_cast<double>(std::max<int64_t>(window.y.reach() - window.y.stride, 0));
  // Each band reads all the weights.
  const int64_t widths = (head ? head->in_channels : 0) + (tail ? tail->out_channels : 0);
  return us * larger_half(optimal(window.images * window.y.out, site)) +
         exchange_us(static_cast<double>(widths * window.in_channels) / 2) +
         us_of(head) * shared_lines / std::max(optimal(window.images * window.y.in, site), 1.0);
}

class ChainTactic final : public CpuTactic {
 public:
  explicit ChainTactic(const Kernels& kernels) : CpuTactic("chain", kernels) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    const std::optional<Chain> chain = Chain::from(anchor, site);
    if (!chain) return {};
    std::vector<Match> matches;
    Nodes nodes = chain->head ? with_clamp(anchor, site) : Nodes();
    const auto offer_up_to = [&](const Node& last) {
      Nodes all = nodes;
      all.push_back(&last);
      std::ranges::move(with_epilogues(all, last, site), std::back_inserter(matches));
    };
    if (chain->head) offer_up_to(*chain->window.node);
    std::ranges::copy(with_clamp(*chain->window.node, site), std::back_inserter(nodes));
    if (chain->tail) offer_up_to(*chain->tail->node);
    return matches;
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Chain chain = Chain::of(match, site);
    const std::string name = (chain.head ? "direct + " : "") + window_kind(chain.window) + (chain.tail ? " + 1x1" : "");
    const auto candidate = [&](int64_t halves) {
      return Candidate{halves == 1 ? name : name + ", in halves",
                       overhead_us(match, site, kernels()) + estimate_us(chain, halves, site, kernels()),
                       [match, &site, halves, this] { return generate(match, site, halves, kernels()); }};
    };
    if (!chain.head || chain.head->taps() > 1 || chain.window.in_channels < 2 * kernels().panel) return {candidate(1)};
    return {candidate(1), candidate(2)};
  }
};

}  // namespace

std::unique_ptr<Tactic> chain_tactic(const Kernels& kernels) { return std::make_unique<ChainTactic>(kernels); }

}  // namespace eaves::cpu
