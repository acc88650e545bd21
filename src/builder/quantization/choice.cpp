// A layer gains or loses time by itself, and the layers that read one tensor may share the cost of converting it. The
// best choice is a minimum cut: layers on the source's side take 8 bits, and each edge that is cut is time lost.
#include "builder/quantization/choice.h"

#include <algorithm>
#include <cmath>

#include "builder/quantization/layers.h"
#include "builder/symbols.h"
#include "ops/window.h"
#include "passes/rewrite.h"
#include "plan/max_flow.h"

namespace eaves::builder {
namespace {

using Verdict = LayerChoice::Verdict;

bool are_known(const Node& layer, const Bindings& sizes) {
  SymbolNames symbols = symbols_of(layer);
  for (const Expr& size : layer.inputs[0]->shape()) collect_symbols(size, symbols);
  return std::ranges::all_of(symbols, [&](const std::string& symbol) { return sizes.contains(symbol); });
}

/// The readers of a tensor and of its reshapes and transposes.
struct Readers {
  std::vector<int> candidates;
  bool has_other_layers = false;
  bool has_others = false;
  bool is_output = false;
};

class Chooser {
 public:
  Chooser(const Graph& graph, const Pricing& pricing, const PlanOptions& options, const Bindings& sizes)
      : graph_(graph), pricing_(pricing), options_(options), sizes_(sizes), rules_(options) {
    for (Node* node : graph.nodes())
      if (is_quantizable(*node)) choices_.push_back(judge_alone(*node));
  }

  std::vector<LayerChoice> choose() && {
    std::vector<const Value*> inputs;
    for (int i = 0; i < std::ssize(choices_); ++i) {
      if (!choices_[i].is_chosen()) continue;
      candidates_[choices_[i].layer] = i;
      const Value* input = original_of(choices_[i].layer->inputs[0]);
      if (std::ranges::count(inputs, input) == 0) inputs.push_back(input);
    }
    std::vector<Readers> readers(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) find_readers(*inputs[i], readers[i]);
    cut(inputs, readers);

    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto is_chosen = [&](int candidate) { return choices_[candidate].is_chosen(); };
      if (!may_share(*inputs[i], readers[i]) || !std::ranges::all_of(readers[i].candidates, is_chosen)) continue;
      for (const int candidate : readers[i].candidates) choices_[candidate].shares_codes = true;
    }
    return std::move(choices_);
  }

 private:
  LayerChoice judge_alone(Node& layer) const {
    LayerChoice choice{.layer = &layer, .precision = rules_.of(layer)};
    const auto refused = [&](Verdict verdict) {
      choice.verdict = verdict;
      return choice;
    };
    if (!is_eight_bit(choice.precision)) return refused(Verdict::NotAllowed);
    if (options_.scales == nullptr || range_of(*layer.inputs[0], *options_.scales) == nullptr ||
        !are_known(layer, sizes_))
      return refused(Verdict::NoScale);
    const auto gain_us = pricing_.gain_us(layer, multiply_of_codes(choice.precision == Precision::Fp8), sizes_);
    if (!gain_us) return refused(Verdict::NoKernel);
    choice.gain_us = *gain_us;
    return choice;
  }

  void find_readers(const Value& value, Readers& readers) const {
    readers.is_output |= graph_.is_output(&value) && !options_.outputs_are_taps;
    for (const Node* user : value.users) {
      if (candidates_.contains(user) && user->inputs[0] == &value)
        readers.candidates.push_back(candidates_.at(user));
      else if (user->outputs.size() == 1 && passes::is_reordered(*user->output()))
        find_readers(*user->output(), readers);
      else
        (user->has(Trait::Contraction) ? readers.has_other_layers : readers.has_others) = true;
    }
  }

  /// The residual sums of a convolutional network bear 8 bits. Those of a transformer, with their outliers, do not.
  bool may_share(const Value& input, const Readers& readers) const {
    const LayerChoice& first = choices_[readers.candidates.front()];
    const auto is_alike = [&](int candidate) { return choices_[candidate].precision == first.precision; };
    return input.producer != nullptr && !readers.is_output && !readers.has_other_layers &&
           (!readers.has_others || first.layer->is(ops::kConv)) && std::ranges::all_of(readers.candidates, is_alike);
  }

  void cut(std::span<const Value* const> inputs, std::span<const Readers> readers) {
    constexpr int64_t kUnlimited = FlowNetwork::kUnlimited;
    const auto nanoseconds = [](double us) { return static_cast<int64_t>(std::ceil(std::abs(us) * 1000)); };
    const int source = std::ssize(choices_) + 2 * std::ssize(inputs);
    const int sink = source + 1;
    FlowNetwork network(sink + 1);
    for (const auto& [layer, vertex] : candidates_) {
      const double gain_us = choices_[vertex].gain_us;
      if (rules_.demanded_of(*layer))
        network.connect(source, vertex, kUnlimited);
      else
        network.connect(gain_us > 0 ? source : vertex, gain_us > 0 ? vertex : sink, nanoseconds(gain_us));
    }
    for (int i = 0; i < std::ssize(inputs); ++i) {
      // A conversion is paid for if any reader takes codes. It is refunded if all do, and the producer can make them.
      const int any = std::ssize(choices_) + 2 * i;
      const int all = any + 1;
      const int64_t cost = nanoseconds(pricing_.conversion_us(typical_count(inputs[i]->shape(), sizes_)));
      network.connect(any, sink, cost);
      network.connect(source, all, may_share(*inputs[i], readers[i]) ? cost : 0);
      for (const int candidate : readers[i].candidates) {
        network.connect(candidate, any, kUnlimited);
        network.connect(all, candidate, kUnlimited);
      }
    }
    network.saturate(source, sink);
    for (const auto& [layer, vertex] : candidates_)
      if (!network.is_on_source_side(vertex)) choices_[vertex].verdict = Verdict::NoFaster;
  }

  const Graph& graph_;
  const Pricing& pricing_;
  const PlanOptions& options_;
  const Bindings& sizes_;
  const PrecisionRules rules_;
  std::vector<LayerChoice> choices_;
  std::unordered_map<const Node*, int> candidates_;  ///< Into choices_.
};

}  // namespace

std::vector<LayerChoice> choose_layers(const Graph& graph, const Pricing& pricing, const PlanOptions& options,
                                       const Bindings& sizes) {
  return Chooser(graph, pricing, options, sizes).choose();
}

int64_t typical_count(std::span<const Expr> shape, const Bindings& sizes) {
  const Substitution known(sizes.begin(), sizes.end());
  int64_t count = 1;
  for (const Expr& size : shape) count *= substitute(size, known).constant().value_or(1);
  return count;
}

}  // namespace eaves::builder
