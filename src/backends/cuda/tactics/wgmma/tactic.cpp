#include <algorithm>

#include "backends/cuda/tactics/wgmma/generate.h"

namespace eaves::cuda {
namespace wgmma {
namespace {

constexpr size_t kMostCandidates = 32;

struct Ranked {
  Tiling tiling;
  double estimated_us;
};

/// How much less a tiling is worth trying once another has been: the model errs alike on those that are alike.
double likeness(const Tiling& a, const Tiling& b) {
  if (a.feed != b.feed) return 0;
  const bool same_tile = a.tile_subtiles() == b.tile_subtiles() && a.tile_n == b.tile_n;
  const bool same_schedule = a.split == b.split && a.persistent == b.persistent && a.pair == b.pair;
  return same_tile && same_schedule ? 0.06 : same_tile || same_schedule ? 0.01 : 0.003;
}

class WgmmaTactic final : public LayerTactic {
 public:
  explicit WgmmaTactic(const Gpu& gpu) : LayerTactic("wgmma", gpu) {}

 private:
  bool takes(const Layer& layer, Multiply multiply) const override {
    const bool is_depthwise = layer.groups > 1 && layer.is_channelwise();
    return gpu().has_wgmma() && multiply != Multiply::Exact && !is_depthwise;
  }

  std::vector<Candidate> offers(const std::shared_ptr<const Problem>& problem) const override {
    std::vector<Ranked> waiting;
    for (const Feed feed : feeds_for(*problem)) {
      const double subtiles = problem->optimal(subtiles_of(problem->layer, feed));
      for (const Tiling& tiling : tilings_for(*problem, feed, gpu()))
        waiting.push_back({tiling, estimate_us(*problem, tiling, subtiles, gpu())});
    }

    std::vector<Candidate> candidates;
    while (!waiting.empty() && candidates.size() < kMostCandidates) {
      const auto [tiling, estimated_us] = std::ranges::min(waiting, {}, &Ranked::estimated_us);
      candidates.push_back({tiling.name(), estimated_us,
                            [this, problem, tiling = tiling] { return generate(*problem, tiling, gpu()); }});
      std::erase_if(waiting,
                    [&, &tiling = tiling](const Ranked& other) { return is_same_kernel(tiling, other.tiling); });
      for (Ranked& other : waiting) other.estimated_us *= 1 + likeness(tiling, other.tiling);
    }
    return candidates;
  }

  /// A limit on the blocks of a processor changes nothing where the stages already fit within it.
  static bool is_same_kernel(const Tiling& a, Tiling b) {
    if (!b.persistent) b.blocks_per_processor = a.blocks_per_processor;
    return a == b;
  }
};

}  // namespace
}  // namespace wgmma

std::unique_ptr<Tactic> wgmma_tactic(const Gpu& gpu) { return std::make_unique<wgmma::WgmmaTactic>(gpu); }

}  // namespace eaves::cuda
