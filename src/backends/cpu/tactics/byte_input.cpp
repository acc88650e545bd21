#include "backends/cpu/tactics/byte_input.h"

#include <algorithm>

#include "backends/cpu/tactics/tactics.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/window.h"

namespace eaves::cpu {
namespace {

std::optional<ByteInput> through_pad(LayerGeometry layer, const Node& pad) {
  const auto [before, after, mode] = ops::Padding::of(pad);
  if (layer.weights == nullptr || mode != ops::PadMode::Constant || !pad.inputs[1]->constant) return std::nullopt;
  layer.input = pad.inputs[0];
  for (size_t axis = 0; axis < before.size(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    if (axis < 2 || before[axis]->range.min < 0 || after[axis]->range.min < 0) return std::nullopt;
  }
  for (const auto& [axis, back] : {std::pair(&layer.x, 1), {&layer.y, 2}}) {
    if (axis->pad_before != 0 || axis->pad_after != 0) return std::nullopt;
    if (back + 2 > layer.input->rank()) continue;
    axis->in = layer.input->shape().end()[-back];
    axis->pad_before = before.end()[-back];
    axis->pad_after = after.end()[-back];
  }
  // A window takes padding for 0, so it slides over the bytes less the fill, and starts from what that takes away.
  const int64_t fill = Expr::element_of(*pad.inputs[1]->constant, 0).value();
  return ByteInput{layer, fill, {.shift = static_cast<float>(-fill)}};
}

std::optional<ByteInput> through_conversion(LayerGeometry layer, const Node& conversion, const Site& site) {
  if (conversion.inputs.size() != 1 || layer.input->dtype() != DType::Float32 || !is_window(layer, site))
    return std::nullopt;
  Expr function = ops::function_of(conversion);
  const Widening widening = peel_widening(function);
  layer.input = conversion.inputs[0];
  return function.op() == Op::Argument ? std::optional(ByteInput{layer, 0, widening}) : std::nullopt;
}

std::optional<ByteInput> through_producer(const LayerGeometry& layer, const Site& site) {
  const Node* node = layer.input->producer;
  if (!site.is_open(node) || node->inputs.empty() || layer.input->users.size() > 1 ||
      site.graph->is_output(layer.input) || !(layer.node->is(ops::kConv) || layer.node->is(ops::kPool)))
    return std::nullopt;
  const Value* bytes = node->inputs[0];
  if (bytes->constant || !is_byte(bytes->dtype()) || bytes->rank() != layer.input->rank()) return std::nullopt;
  if (!is_thin(layer) && !site.view(bytes).conforms_to(Layout::channels_last(bytes->rank()))) return std::nullopt;
  if (node->is(ops::kPad)) return through_pad(layer, *node);
  return node->is(ops::kElementwise) ? through_conversion(layer, *node, site) : std::nullopt;
}

}  // namespace

ByteInput ByteInput::of(const Match& match, const Site& site) {
  const LayerGeometry layer = layer_of(anchor_of(match)).value();
  return match.covers(layer.input->producer) ? through_producer(layer, site).value() : ByteInput{layer};
}

std::vector<Match> layer_matches(const LayerGeometry& layer, const Site& site) {
  std::vector<Match> matches = with_epilogues({layer.node}, *layer.node, site);
  if (through_producer(layer, site))
    std::ranges::move(with_epilogues({layer.input->producer, layer.node}, *layer.node, site),
                      std::back_inserter(matches));
  return matches;
}

}  // namespace eaves::cpu
