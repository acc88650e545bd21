#include "builder/quantization/quantize.h"

#include <algorithm>
#include <unordered_set>

#include "base/elements.h"
#include "base/small_floats.h"
#include "builder/quantization/layers.h"
#include "builder/quantization/weights.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantization.h"
#include "ops/window.h"
#include "passes/quantization/sweeps.h"
#include "passes/rewrite.h"

namespace eaves::builder {
namespace {

/// Floats lose nothing by a wider range, so FP8 leaves room above the largest value that was seen.
constexpr double kFp8Headroom = 2;

struct Code {
  DType dtype;
  double step;
};

Code code_for(const Scales::Range& range, Precision precision, DType reals) {
  if (precision == Precision::Fp8)
    return {DType::Float8E4M3FN,
            step_for(range.largest() * kFp8Headroom, largest_small_float(DType::Float8E4M3FN), reals)};
  return range.low < 0 ? Code{DType::Int8, step_for(range.bound(), 127, reals)}
                       : Code{DType::UInt8, step_for(range.high, 255, reals)};
}

/// Whether some of its rows are padding. A model may count on exact zeros there, as Swin V2 does where it normalises
/// keys, and correcting the bias would disturb those.
bool holds_padding(const Value& rows) {
  const Node* node = rows.producer;
  while (node != nullptr && node->has(Trait::Movement) && !node->is(ops::kPad)) node = node->inputs[0]->producer;
  return node != nullptr && node->is(ops::kPad);
}

class Quantizer {
 public:
  Quantizer(Graph& graph, const PlanOptions& options)
      : graph_(graph), scales_(*options.scales), outputs_are_taps_(options.outputs_are_taps) {
    for (const Node* node : graph.nodes())
      if (node->is(ops::kMatMul) && holds_padding(*node->inputs[0])) reading_padding_.insert(node);
  }

  void round_input(const LayerChoice& choice) {
    Node& layer = *choice.layer;
    Value* original = original_of(layer.inputs[0]);
    if (shared_.contains(original)) return;
    const Code code =
        inherited_code(*original, choice.precision)
            .value_or(code_for(*range_of(*layer.inputs[0], scales_), choice.precision, original->dtype()));
    if (choice.shares_codes) return share(original, code);
    graph_.set_input(layer, 0, rounded(layer.inputs[0], code, layer.sources));
  }

  void round_shortcut(Value* value, Precision precision) {
    if (const Scales::Range* range = range_of(*value, scales_))
      share(value, code_for(*range, precision, value->dtype()));
  }

  void round_weights(const LayerChoice& choice, const std::string& name) {
    const Node& layer = *choice.layer;
    const DType codes = choice.precision == Precision::Fp8 ? DType::Float8E4M3FN : DType::Int8;
    const auto means = scales_.input_means.find(name);
    const bool corrects_bias = means != scales_.input_means.end() && !reading_padding_.contains(&layer);
    const QuantizedWeights weights =
        quantize_weights(layer, codes, corrects_bias ? means->second : std::vector<float>());

    graph_.set_origin(layer.sources);
    Value* reals = ops::dequantize(graph_, graph_.add_constant(weights.codes), graph_.add_constant(weights.scales),
                                   passes::add_number(graph_, codes, 0));
    graph_.replace(layer.output(),
                   passes::with_inputs(graph_, layer, {layer.inputs[0], reals, corrected_bias(layer, weights.drifts)}));
  }

 private:
  /// Maximum pools and slices of a tensor that has codes keep those.
  std::optional<Code> inherited_code(const Value& value, Precision precision) const {
    if (const auto found = shared_.find(&value); found != shared_.end())
      return is_float(found->second.dtype) == (precision == Precision::Fp8) ? std::optional(found->second)
                                                                            : std::nullopt;
    const Node* node = value.producer;
    if (node == nullptr || !passes::selects_elements(*node) || node->is(ops::kConcat)) return std::nullopt;
    return inherited_code(*node->inputs[0], precision);
  }

  Value* rounded(Value* reals, const Code& code, const Sources& reader) {
    graph_.set_origin(reals->producer != nullptr ? reals->producer->sources : reader);
    Value* zero = passes::add_number(graph_, code.dtype, 0);
    Value* floats = reals->dtype() == DType::Float32
                        ? reals
                        : ops::map(graph_, [](const Expr& x) { return cast(DType::Float32, x); }, reals);
    Value* codes = ops::quantize(graph_, floats, passes::add_number(graph_, DType::Float32, code.step), zero);
    graph_.set_origin({});  // Readers absorb this node, and must not seem to do the producer's work.
    return ops::dequantize(graph_, codes, passes::add_number(graph_, reals->dtype(), code.step), zero);
  }

  void share(Value* value, const Code& code) {
    const std::vector<Node*> readers = value->users;
    Value* replacement = rounded(value, code, {});
    shared_.emplace(replacement, code);
    for (Node* reader : readers)
      graph_.set_input(*reader, std::ranges::find(reader->inputs, value) - reader->inputs.begin(), replacement);
    for (size_t i = 0; outputs_are_taps_ && i < graph_.outputs().size(); ++i)
      if (graph_.outputs()[i].value == value) graph_.set_output(i, replacement);
  }

  Value* corrected_bias(const Node& layer, std::span<const double> drifts) {
    const DType dtype = layer.output()->dtype();
    const auto less = [&](const Expr& bias, const Expr& drift) { return bias - cast(dtype, drift); };
    Value* bias = layer.inputs.size() > 2 ? layer.inputs[2] : passes::add_number(graph_, dtype, 0);
    return ops::map(graph_, less, bias,
                    graph_.add_constant(tensor_of_reals(DType::Float32, {std::ssize(drifts)}, drifts)));
  }

  Graph& graph_;
  const Scales& scales_;
  const bool outputs_are_taps_;
  std::unordered_set<const Node*> reading_padding_;
  std::unordered_map<const Value*, Code> shared_;  ///< By the dequantised tensor.
};

}  // namespace

void quantize_layers(Graph& graph, std::span<const LayerChoice> choices, const PlanOptions& options) {
  std::unordered_map<const Node*, Precision> chosen;
  for (const LayerChoice& choice : choices)
    if (choice.is_chosen()) chosen[choice.layer] = choice.precision;
  if (chosen.empty()) return;
  const auto names = distinct_layer_names(graph);

  Quantizer quantizer(graph, options);
  for (const auto& [value, other] : shortcuts_of(graph))
    if (chosen.contains(value->producer) && chosen.contains(other) && other->is(ops::kConv))
      quantizer.round_shortcut(value, chosen.at(other));
  for (const LayerChoice& choice : choices)
    if (choice.is_chosen()) quantizer.round_input(choice);
  for (const LayerChoice& choice : choices)
    if (choice.is_chosen()) quantizer.round_weights(choice, names.at(choice.layer));
  graph.set_origin({});
  graph.tidy();
}

}  // namespace eaves::builder
