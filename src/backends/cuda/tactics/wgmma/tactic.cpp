#include <algorithm>

#include "backends/cuda/tactics/shortlist.h"
#include "backends/cuda/tactics/wgmma/generate.h"

namespace eaves::cuda {
namespace wgmma {
namespace {

constexpr size_t kMostCandidates = 32;

/// A limit on the blocks of a processor changes nothing where the stages already fit within it.
bool is_same_kernel(const Tiling& a, Tiling b) {
  if (!b.persistent) b.blocks_per_processor = a.blocks_per_processor;
  return a == b;
}

double likeness(const Tiling& a, const Tiling& b) {
  if (is_same_kernel(a, b)) return 1;
  if (a.feed != b.feed) return 0;
  const bool same_tile = a.tile_subtiles() == b.tile_subtiles() && a.tile_n == b.tile_n;
  const bool same_schedule = a.split == b.split && a.persistent == b.persistent && a.pair == b.pair;
  return same_tile && same_schedule ? 0.06 : same_tile || same_schedule ? 0.01 : 0.003;
}

class WgmmaTactic final : public GpuTactic {
 public:
  WgmmaTactic(std::string_view name, Job::Ending ending, const Gpu& gpu) : GpuTactic(name, gpu), ending_(ending) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    std::vector<Match> matches;
    if (gpu().has_wgmma())
      for (Job& job : jobs_at(anchor, ending_, site)) matches.push_back(std::move(job.match));
    return matches;
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    std::vector<Job> jobs = jobs_at(anchor_of(match), ending_, site);
    const auto found = std::ranges::find(jobs, match.nodes, [](const Job& each) { return each.match.nodes; });
    const auto job = std::make_shared<const Job>(std::move(*found));
    std::vector<Ranked<Tiling>> waiting;
    for (const Feed feed : feeds_for(*job)) {
      const double subtiles = job->optimal(subtiles_of(*job, feed));
      for (const Tiling& tiling : tilings_for(*job, feed, gpu()))
        waiting.push_back({tiling, estimate_us(*job, tiling, subtiles, gpu())});
    }

    std::vector<Candidate> candidates;
    for (const auto& [tiling, estimated_us] : shortlist(std::move(waiting), kMostCandidates, likeness))
      candidates.push_back(
          {tiling.name(), estimated_us, [this, job, tiling = tiling] { return generate(*job, tiling, gpu()); }});
    return candidates;
  }

 private:
  Job::Ending ending_;
};

}  // namespace
}  // namespace wgmma

std::unique_ptr<Tactic> wgmma_tactic(const Gpu& gpu) {
  return std::make_unique<wgmma::WgmmaTactic>("wgmma", wgmma::Job::Ending::Store, gpu);
}

std::unique_ptr<Tactic> wgmma_siblings_tactic(const Gpu& gpu) {
  return std::make_unique<wgmma::WgmmaTactic>("wgmma siblings", wgmma::Job::Ending::Siblings, gpu);
}

std::unique_ptr<Tactic> wgmma_pool_tactic(const Gpu& gpu) {
  return std::make_unique<wgmma::WgmmaTactic>("wgmma pool", wgmma::Job::Ending::Pool, gpu);
}

std::unique_ptr<Tactic> wgmma_chain_tactic(const Gpu& gpu) {
  return std::make_unique<wgmma::WgmmaTactic>("wgmma chain", wgmma::Job::Ending::Chain, gpu);
}

std::unique_ptr<Tactic> wgmma_normalize_tactic(const Gpu& gpu) {
  return std::make_unique<wgmma::WgmmaTactic>("wgmma normalize", wgmma::Job::Ending::Normalize, gpu);
}

std::unique_ptr<Tactic> wgmma_thin_tactic(const Gpu& gpu) {
  return std::make_unique<wgmma::WgmmaTactic>("wgmma thin", wgmma::Job::Ending::Thin, gpu);
}

}  // namespace eaves::cuda
