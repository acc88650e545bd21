#include <cmath>

#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/layer_tactic.h"
#include "base/math.h"
#include "base/text.h"

namespace eaves::cuda {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kMostChannels = 4;
constexpr int64_t kMostTaps = 49;
constexpr int64_t kMostWeights = 8192;  // They stay in shared memory.

Expr threads_for(const Layer& layer, int64_t tile_y) {
  return layer.images * ceil_div(layer.y.out, tile_y) * layer.x.out;
}

int64_t input_lanes(const Problem& problem) {
  return lanes_within(problem.layer.in_channels, 16 / element_bytes(*problem.layer.input, *problem.site));
}

Tensor pack(const Layer& layer, int64_t lanes, const Filters& filters) {
  Tensor packed(DType::Float32, {layer.taps(), layer.in_channels / lanes, layer.out_channels, lanes});
  auto* to = packed.mutable_data<float>();
  for (int64_t tap = 0; tap < layer.taps(); ++tap)
    for (int64_t in = 0; in < layer.in_channels; in += lanes)
      for (int64_t out = 0; out < layer.out_channels; ++out, to += lanes)
        filters.weights(out, tap, in, {to, static_cast<size_t>(lanes)});
  return packed;
}

Kernel generate(const Problem& problem, int64_t tile_y) {
  const Layer& layer = problem.layer;
  const int64_t lanes = input_lanes(problem);
  KernelWriter writer(problem.match, *problem.site);
  layer.declare_geometry(writer);
  writer.constants({{"kTileY", tile_y}, {"kInputChannels", layer.in_channels}, {"kInputLanes", lanes}});
  add_weights(writer, layer, DType::Float32, text("by tap, in {} lanes", lanes), std::bind_front(pack, layer, lanes));
  add_bias(writer, layer, layer.out_channels);
  layer.declare_reader(writer, {.tile_y = tile_y, .lanes = lanes});
  layer.declare_pixel_epilogue(writer, lanes_within(layer.out_channels, kMostChannels));
  writer.set_arithmetic({.is_plain = true});
  return writer.finish("thin_output", {.blocks = ceil_div(threads_for(layer, tile_y), kThreads), .threads = kThreads});
}

class ThinOutputTactic final : public LayerTactic {
 public:
  explicit ThinOutputTactic(const Gpu& gpu) : LayerTactic("thin output", gpu) {}

 private:
  bool takes(const Layer& layer, Multiply /*multiply*/) const override {
    return layer.weights != nullptr && layer.groups == 1 && layer.can_sum_in_floats() &&
           layer.out_channels <= kMostChannels && layer.taps() <= kMostTaps &&
           layer.taps() * layer.in_channels * layer.out_channels <= kMostWeights;
  }

  std::vector<Candidate> offers(const std::shared_ptr<const Problem>& problem) const override {
    const Layer& layer = problem->layer;
    const int64_t lanes = input_lanes(*problem);
    std::vector<Candidate> candidates;
    for (const int64_t tile_y : {1, 2, 4}) {
      if (tile_y > 1 && (layer.y.out == 1 || tile_y * layer.taps() > 2 * kMostTaps)) break;
      const int64_t loads = std::min(layer.y.span(tile_y), tile_y * layer.y.filter) * layer.x.filter;
      const int64_t each_group = loads * (6 + lanes) + layer.taps() * layer.out_channels * (tile_y * lanes + 2);
      const int64_t each_thread = 60 + layer.in_channels / lanes * each_group;
      const double threads = problem->optimal(threads_for(layer, tile_y));
      const double compute_us = gpu().issue_us(threads * static_cast<double>(each_thread), threads);
      candidates.push_back({text("{} pixels", tile_y),
                            gpu().step_us() + std::hypot(compute_us, gpu().transfer_us(problem->work.bytes())),
                            [=] { return generate(*problem, tile_y); }});
    }
    return candidates;
  }
};

}  // namespace

std::unique_ptr<Tactic> thin_output_tactic(const Gpu& gpu) { return std::make_unique<ThinOutputTactic>(gpu); }

}  // namespace eaves::cuda
