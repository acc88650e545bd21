#include "backends/cpu/tactics/cost.h"
#include "backends/cpu/tactics/step_writer.h"
#include "backends/cpu/tactics/tactics.h"
#include "ops/matmul.h"
#include "plan/fusion.h"

namespace eaves::cpu {
namespace {

Kernel generate(const Match& match, const Site& site, const LayerGeometry& layer) {
  StepWriter writer("window", match, site);
  writer.add(*layer.input);
  writer.add_window(layer);
  writer.add_epilogue(*layer.node);
  return writer.finish();
}

class WindowTactic final : public CpuTactic {
 public:
  explicit WindowTactic(const Kernels& kernels) : CpuTactic("window", kernels) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    const std::optional<LayerGeometry> layer = layer_of(anchor);
    return layer && is_window(*layer, site) ? with_epilogues({&anchor}, anchor, site) : std::vector<Match>();
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const LayerGeometry layer = layer_of(anchor_of(match)).value();
    return {{window_kind(layer), overhead_us(match, site, kernels()) + window_us(layer, site, kernels()),
             [match, &site, layer] { return generate(match, site, layer); }}};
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
