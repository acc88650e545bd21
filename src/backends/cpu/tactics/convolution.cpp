#include <algorithm>

#include "backends/cpu/tactics/cost.h"
#include "backends/cpu/tactics/filters.h"
#include "backends/cpu/tactics/step_writer.h"
#include "backends/cpu/tactics/tactics.h"
#include "base/text.h"
#include "ops/window.h"
#include "plan/fusion.h"

namespace eaves::cpu {
namespace {

Kernel generate(const Match& match, const Site& site, int64_t tile, const Kernels& kernels) {
  const LayerGeometry layer = LayerGeometry::of(anchor_of(match)).value();
  StepWriter writer(tile == 1 ? "direct" : "winograd", match, site);
  writer.add(*layer.input);
  writer.set_geometry("convolution", layer);
  writer.add(tile == 1 ? direct_filters(layer, site, kernels) : winograd_filters(layer, tile, kernels));
  if (tile > 1) writer.add(filter_signs(layer));
  writer.set("tile", tile);
  writer.add_epilogue(*layer.node);
  Kernel kernel = writer.finish();
  if (tile > 1)
    kernel.arithmetic.ratio = static_cast<double>((tile + 2) * (tile + 2)) / static_cast<double>(9 * tile * tile);
  return kernel;
}

class ConvolutionTactic final : public CpuTactic {
 public:
  explicit ConvolutionTactic(const Kernels& kernels) : CpuTactic("convolution", kernels) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    const std::optional<LayerGeometry> layer = LayerGeometry::of(anchor);
    if (!layer || layer->weights == nullptr || is_window(*layer, site)) return {};
    if (is_float_product(anchor) && !row_pitch_of(site.view(layer->input))) return {};
    return with_epilogues({&anchor}, anchor, site);
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const LayerGeometry layer = LayerGeometry::of(anchor_of(match)).value();
    std::vector<Method> methods{Method::of(layer, 1, site, kernels())};
    // Timed by itself, a layer finds its weights in the last cache, as it will not in a network. So large ones must win
    // by their estimate.
    constexpr double kCachedWeightBytes = 1 << 20;
    if (suits_winograd(layer, site)) {
      methods.push_back(Method::of(layer, 2, site, kernels()));
      // The larger tile makes four times the weights, which few tiles hardly repay.
      constexpr double kFewestPixels = 32 * 4 * 4;
      const Method larger = Method::of(layer, 4, site, kernels());
      if (larger.weight_bytes <= kCachedWeightBytes || optimal(layer.rows(), site) >= kFewestPixels)
        methods.push_back(larger);
    }

    const double best_us = std::ranges::min(methods, {}, &Method::us).us;
    std::vector<Candidate> candidates;
    for (const auto& [tile, weight_bytes, us] : methods)
      if (us == best_us || weight_bytes <= kCachedWeightBytes)
        candidates.push_back({tile == 1 ? "direct" : text("winograd {0}x{0}", tile),
                              overhead_us(match, site, kernels()) + us,
                              [match, &site, tile, this] { return generate(match, site, tile, kernels()); }});
    return candidates;
  }

 private:
  bool suits_winograd(const LayerGeometry& layer, const Site& site) const {
    const auto suits = [](const LayerGeometry::Axis& axis) {
      return axis.filter == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    return suits(layer.y) && suits(layer.x) && layer.groups == 1 && layer.in_channels >= kernels().lanes &&
           !is_thin(layer) && site.view(layer.input).dtype == DType::Float32 && has_finite_weights(layer);
  }
};

}  // namespace

bool is_thin(const LayerGeometry& layer) {
  constexpr int64_t kMostChannels = 4;
  return layer.node->is(ops::kConv) && layer.input->dtype() == DType::Float32 && layer.in_channels <= kMostChannels &&
         layer.taps() > 1 && layer.x.dilation == 1 &&
         !(layer.is_channelwise() && layer.out_channels == layer.in_channels);
}

bool reads_planes(const LayerGeometry& layer, const Site& site) {
  return is_thin(layer) && (layer.in_channels == layer.groups || site.view(layer.input).strides[1] != 1);
}

std::unique_ptr<Tactic> convolution_tactic(const Kernels& kernels) {
  return std::make_unique<ConvolutionTactic>(kernels);
}

}  // namespace eaves::cpu
