#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/layer_tactic.h"
#include "base/math.h"
#include "base/text.h"
#include "ops/quantization.h"

namespace eaves::cuda {
namespace {

using Tiling = Layer::Reading;

constexpr int64_t kThreads = 128;
/// The kernel unrolls its window, and keeps the weights and the sums in registers.
constexpr int64_t kMostTaps = 81;
constexpr int64_t kMostRegisters = 168;
constexpr int64_t kMostUnrolled = 2400;

Expr threads_for(const Layer& layer, const Tiling& tiling) {
  return layer.images * ceil_div(layer.y.out, tiling.tile_y) * ceil_div(layer.x.out, tiling.tile_x) *
         (layer.out_channels / tiling.lanes);
}

Tensor pack(const Layer& layer, const Filters& filters) {
  const int64_t repeats = layer.out_channels / layer.in_channels;
  Tensor packed(DType::Float32, {layer.taps() + 1, layer.out_channels});
  auto* to = packed.mutable_data<float>();
  for (int64_t tap = 0; tap <= layer.taps(); ++tap)
    for (int64_t out = 0; out < layer.out_channels; ++out)
      *to++ = tap < layer.taps() ? filters.weight(out, tap, out / repeats) : filters.bias(out);
  return packed;
}

Kernel generate(const Problem& problem, const Tiling& tiling) {
  const Layer& layer = problem.layer;
  KernelWriter writer(problem.match, *problem.site);
  layer.declare_geometry(writer);
  writer.constants({{"kTileY", tiling.tile_y}, {"kTileX", tiling.tile_x}, {"kMaximum", takes_maximum(layer)}});
  writer.declare(text("#define EAVES_WEIGHTED {:d}", layer.weights != nullptr));
  if (layer.weights != nullptr) add_weights(writer, layer, DType::Float32, "by tap", std::bind_front(pack, layer));
  layer.declare_reader(writer, tiling, layer.out_channels / layer.in_channels);
  layer.declare_pixel_epilogue(writer, tiling.lanes);
  writer.set_arithmetic({.is_plain = true});
  return writer.finish("window", {.blocks = ceil_div(threads_for(layer, tiling), kThreads), .threads = kThreads});
}

class WindowTactic final : public LayerTactic {
 public:
  explicit WindowTactic(const Gpu& gpu) : LayerTactic("window", gpu) {}

 private:
  bool takes(const Layer& layer, Multiply /*multiply*/) const override {
    const Expr results = layer.rows() * layer.out_channels;
    return layer.is_channelwise() && layer.taps() <= kMostTaps && results->range.max <= kMaxSize;
  }

  /// Dequantising an input anew for each window costs less than storing it.
  bool computes_its_input(const Layer& layer) const override {
    const Node* before = layer.input->producer;
    return before != nullptr && before->has(Trait::Elementwise) && before->inputs.size() == 1 &&
           ops::is_code(before->inputs[0]->dtype());
  }

  std::vector<Candidate> offers(const std::shared_ptr<const Problem>& problem) const override {
    const Layer& layer = problem->layer;
    const int64_t widest = lanes_within(layer.out_channels, 16 / element_bytes(*layer.input, *problem->site));
    std::vector<Candidate> candidates;
    for (int64_t lanes = widest; lanes >= std::max<int64_t>(widest / 4, 1); lanes /= 2) {
      for (const auto& [tile_y, tile_x] : {std::array{1, 1}, {2, 1}, {2, 2}, {4, 1}, {4, 2}, {7, 1}, {7, 2}, {4, 4}}) {
        const Tiling tiling{layer.y.out == 1 ? 1 : tile_y, layer.y.out == 1 ? tile_y * tile_x : tile_x, lanes};
        std::string name = text("{}x{} pixels, {} lanes", tiling.tile_y, tiling.tile_x, lanes);
        if (fits(*problem, tiling) && std::ranges::count(candidates, name, &Candidate::name) == 0)
          candidates.push_back(
              {std::move(name), estimate(*problem, tiling), [=] { return generate(*problem, tiling); }});
      }
    }
    std::ranges::stable_sort(candidates, {}, &Candidate::estimated_us);
    candidates.resize(std::min<size_t>(candidates.size(), 6));
    return candidates;
  }

  static int64_t registers(const Layer& layer, const Tiling& tiling) {
    return tiling.lanes * (tiling.tile_y * tiling.tile_x + (layer.weights != nullptr ? layer.taps() + 1 : 0)) + 24;
  }

  static bool fits(const Problem& problem, const Tiling& tiling) {
    const Layer& layer = problem.layer;
    const int64_t pixels = tiling.tile_y * tiling.tile_x;
    const int64_t span = layer.y.span(tiling.tile_y) * layer.x.span(tiling.tile_x);
    return registers(layer, tiling) <= kMostRegisters && pixels * span <= kMostUnrolled &&
           static_cast<double>(tiling.tile_y) <= std::max(problem.optimal(layer.y.out), 1.0) &&
           static_cast<double>(tiling.tile_x) <= std::max(problem.optimal(layer.x.out), 1.0);
  }

  double estimate(const Problem& problem, const Tiling& tiling) const {
    const Layer& layer = problem.layer;
    const int64_t pixels = tiling.tile_y * tiling.tile_x;
    const int64_t inputs = std::min(layer.y.span(tiling.tile_y) * layer.x.span(tiling.tile_x), pixels * layer.taps());
    const int64_t weights = layer.weights != nullptr ? layer.taps() + 1 : 0;
    const auto each_thread = static_cast<double>(40 + 2 * weights + inputs * (6 + tiling.lanes) +
                                                 pixels * (8 + tiling.lanes * (layer.taps() + 3)));
    const double threads = problem.optimal(threads_for(layer, tiling));
    // A processor's first-level cache delivers 128 bytes a cycle, or one request of a warp if that is less.
    const int64_t vector_bytes = tiling.lanes * element_bytes(*layer.input, *problem.site);
    const auto cached_bytes =
        static_cast<double>(inputs * std::max<int64_t>(vector_bytes, 8) + weights * 4 * tiling.lanes);
    const double cache_us = threads * cached_bytes / (100 * gpu().processors * gpu().clock_mhz);
    const double compute_us = std::max(gpu().issue_us(threads * each_thread, threads), cache_us);
    return gpu().step_us() + std::hypot(compute_us, gpu().transfer_us(problem.work.bytes()));
  }
};

}  // namespace

std::unique_ptr<Tactic> window_tactic(const Gpu& gpu) { return std::make_unique<WindowTactic>(gpu); }

}  // namespace eaves::cuda
