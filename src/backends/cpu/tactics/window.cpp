#include "backends/cpu/tactics/byte_input.h"
#include "backends/cpu/tactics/cost.h"
#include "backends/cpu/tactics/step_writer.h"
#include "backends/cpu/tactics/tactics.h"
#include "backends/cpu/tactics/word_filters.h"
#include "ops/matmul.h"

namespace eaves::cpu {
namespace {

Kernel generate(const Match& match, const Site& site) {
  const auto [layer, fill, widening] = ByteInput::of(match, site);
  StepWriter writer("window", match, site);
  writer.add(*layer.input);
  writer.add_window(layer);
  if (widening.shift != 0) writer.set("shift", double{widening.shift});
  if (widening.scale != 1) writer.set("scale", double{widening.scale});
  writer.add_epilogue(*layer.node);
  if (fill != 0) writer.set("bias", writer.add(sums_over_fill(layer, fill)));
  return writer.finish();
}

class WindowTactic final : public CpuTactic {
 public:
  explicit WindowTactic(const Kernels& kernels) : CpuTactic("window", kernels) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    const std::optional<LayerGeometry> layer = layer_of(anchor);
    return layer && is_window(*layer, site) ? layer_matches(*layer, site) : std::vector<Match>();
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const LayerGeometry layer = layer_of(anchor_of(match)).value();
    return {{window_kind(layer), overhead_us(match, site, kernels()) + window_us(layer, site, kernels()),
             [match, &site] { return generate(match, site); }}};
  }
};

}  // namespace

bool is_depthwise(const LayerGeometry& layer) {
  return !layer.node->is(ops::kMatMul) && layer.is_channelwise() && layer.out_channels == layer.in_channels;
}

bool is_window(const LayerGeometry& layer, const Site& site) {
  // The most products of bytes whose sum a float holds exactly.
  constexpr int64_t kMostTaps = (1 << 24) / (255 * 128);
  const DType dtype = site.view(layer.input).dtype;
  return is_depthwise(layer) &&
         (dtype == DType::Float32 || (is_byte(dtype) && (layer.weights == nullptr || layer.taps() <= kMostTaps)));
}

std::unique_ptr<Tactic> window_tactic(const Kernels& kernels) { return std::make_unique<WindowTactic>(kernels); }

}  // namespace eaves::cpu
