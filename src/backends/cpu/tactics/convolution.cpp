#include <algorithm>

#include "backends/cpu/tactics/byte_input.h"
#include "backends/cpu/tactics/cost.h"
#include "backends/cpu/tactics/filters.h"
#include "backends/cpu/tactics/step_writer.h"
#include "backends/cpu/tactics/tactics.h"
#include "backends/cpu/tactics/word_filters.h"
#include "base/text.h"
#include "ops/window.h"

namespace eaves::cpu {
namespace {

void add_float_layer(StepWriter& writer, const LayerGeometry& layer, int64_t tile, const Site& site,
                     const Kernels& kernels) {
  writer.add(tile == 1 ? direct_filters(layer, site, kernels) : winograd_filters(layer, tile, kernels));
  if (tile > 1) writer.add(filter_signs(layer));
  writer.add_epilogue(*layer.node);
}

void add_word_layer(StepWriter& writer, const LayerGeometry& layer, int64_t tile, const Dots& dots) {
  writer.add(tile == 1 ? word_filters(layer, dots) : integer_winograd_filters(layer, tile, dots));
  if (tile == 1) writer.add(word_starts(layer, dots));
  writer.add_staged_epilogue(*layer.node);
}

Kernel generate(const Match& match, const Site& site, const Method& method, const Kernels& kernels) {
  const ByteInput input = ByteInput::of(match, site);
  const LayerGeometry& layer = input.layer;
  const int64_t tile = method.tile;
  const bool is_plain = method.multiply == Multiply::Exact;
  StepWriter writer(tile > 1 ? "winograd" : is_plain ? "direct" : "word_direct", match, site);
  writer.add(*layer.input);
  writer.set_geometry("convolution", layer);
  writer.set("tile", tile);
  if (input.fill != 0) writer.set("fill", input.fill);
  if (is_plain)
    add_float_layer(writer, layer, tile, site, kernels);
  else
    add_word_layer(writer, layer, tile, *kernels.dots);
  Kernel kernel = writer.finish();
  kernel.arithmetic.is_plain = is_plain;
  if (tile > 1)
    kernel.arithmetic.ratio = static_cast<double>((tile + 2) * (tile + 2)) / static_cast<double>(9 * tile * tile);
  return kernel;
}

std::string name_of(const Method& method) {
  std::string name = method.tile == 1 ? "direct" : text("winograd {0}x{0}", method.tile);
  if (method.multiply == Multiply::Exact) return name;
  return name + (method.multiply == Multiply::Int8 ? " int8" : " bf16");
}

class ConvolutionTactic final : public CpuTactic {
 public:
  explicit ConvolutionTactic(const Kernels& kernels) : CpuTactic("convolution", kernels) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    const std::optional<LayerGeometry> layer = layer_of(anchor);
    if (!layer || layer->weights == nullptr || is_window(*layer, site)) return {};
    if (is_float_product(anchor) && !row_pitch_of(site.view(layer->input))) return {};
    return layer_matches(*layer, site);
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const LayerGeometry layer = layer_of(anchor_of(match)).value();
    const Multiply multiply = is_byte(layer.input->dtype()) ? Multiply::Int8 : Multiply::Exact;
    const auto method = [&](int64_t tile) { return Method::of(layer, tile, site, kernels(), multiply); };
    std::vector<Method> methods{method(1)};
    if (suits_bfloats(layer, site)) methods.push_back(Method::of(layer, 1, site, kernels(), Multiply::Bf16));
    // Timed by itself, a layer finds its weights in the last cache, as it will not in a network. So large ones must win
    // by their estimate.
    constexpr double kCachedWeightBytes = 1 << 20;
    const int64_t largest = largest_tile(layer, site);
    if (largest >= 2) methods.push_back(method(2));
    // The larger tile makes four times the weights, which few tiles hardly repay.
    constexpr double kFewestPixels = 32 * 4 * 4;
    if (largest >= 4 && (method(4).weight_bytes <= kCachedWeightBytes || optimal(layer.rows(), site) >= kFewestPixels))
      methods.push_back(method(4));

    const double best_us = std::ranges::min(methods, {}, &Method::us).us;
    std::vector<Candidate> candidates;
    for (const Method& each : methods)
      if (each.us == best_us || each.weight_bytes <= kCachedWeightBytes)
        candidates.push_back({name_of(each), overhead_us(match, site, kernels()) + each.us,
                              [match, &site, each, this] { return generate(match, site, each, kernels()); }});
    return candidates;
  }

 private:
  bool suits_bfloats(const LayerGeometry& layer, const Site& site) const {
    const int64_t channels = layer.in_channels / layer.groups;
    return site.multiply.at(layer.node) == Multiply::Bf16 && kernels().dots->bfloats.multiply != nullptr &&
           site.view(layer.input).dtype == DType::Float32 && channels >= kMostLanes && channels % 2 == 0;
  }

  /// That of Winograd's method, or 1.
  int64_t largest_tile(const LayerGeometry& layer, const Site& site) const {
    if (!has_three_by_three(layer)) return 1;
    const DType dtype = site.view(layer.input).dtype;
    if (dtype == DType::Float32) return layer.in_channels >= kernels().lanes && has_finite_weights(layer) ? 4 : 1;
    // Without vectors the transforms are too slow.
    if (!is_byte(dtype) || kernels().lanes == 1 || layer.in_channels < 2 * kernels().lanes) return 1;
    const int64_t largest = largest_sum(layer);
    for (const int64_t tile : {4, 2})
      if (largest <= std::numeric_limits<int32_t>::max() >> lost_bits(tile)) return tile;
    return 1;
  }
};

}  // namespace

std::optional<LayerGeometry> layer_of(const Node& node) {
  if (is_float(node.outputs[0]->dtype())) {
    std::optional<LayerGeometry> layer = LayerGeometry::of(node);
    return layer && layer->input->dtype() == node.output()->dtype() ? layer : std::nullopt;
  }
  return has_few_axes(node) ? LayerGeometry::of_integers(node) : std::nullopt;
}

bool has_few_axes(const Node& node) { return node.outputs[0]->rank() <= 4; }

bool has_three_by_three(const LayerGeometry& layer) {
  const auto suits = [](const LayerGeometry::Axis& axis) {
    return axis.filter == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return suits(layer.y) && suits(layer.x) && layer.groups == 1 && !is_thin(layer);
}

bool is_thin(const LayerGeometry& layer) {
  constexpr int64_t kMostChannels = 4;
  const DType dtype = layer.input->dtype();
  return layer.node->is(ops::kConv) && (dtype == DType::Float32 || is_byte(dtype)) &&
         layer.in_channels <= kMostChannels && layer.taps() > 1 && layer.x.dilation == 1 && !is_depthwise(layer);
}

bool reads_planes(const LayerGeometry& layer, const Site& site) {
  return is_thin(layer) && (layer.in_channels == layer.groups || site.view(layer.input).strides[1] != 1);
}

std::unique_ptr<Tactic> convolution_tactic(const Kernels& kernels) {
  return std::make_unique<ConvolutionTactic>(kernels);
}

}  // namespace eaves::cpu
