// Small layers that do not depend on each other, in one launch: Inception's branches, a detector's heads, the levels of
// a pyramid. Each gets the share of the GPU that its operations deserve, and the best tiling for a GPU of that size.
#include <algorithm>
#include <cmath>

#include "backends/cuda/tactics/wgmma/generate.h"
#include "base/text.h"
#include "plan/levels.h"

namespace eaves::cuda {
namespace wgmma {
namespace {

/// A kernel's parameters end at 4 KiB.
constexpr size_t kMostParts = 10;
constexpr size_t kMostCandidates = 4;

/// The layer with the longest epilogue that `is_allowed`.
template <class Predicate>
std::optional<Job> longest_job(const Node& node, const Site& site, const Predicate& is_allowed) {
  std::vector<Job> jobs = jobs_at(node, Job::Ending::Store, site);
  std::erase_if(jobs, [&](const Job& job) { return !is_allowed(job.match) || feeds_for(job).empty(); });
  return jobs.empty() ? std::nullopt : std::optional(std::move(jobs.back()));
}

double operations_of(const Job& job) { return job.optimal(job.layer.node->primitive->flops(*job.layer.node)); }

/// Whether it lacks a fair tile for each processor, and yet has more rows than a matrix-vector product.
bool is_small(const Job& job, const Gpu& gpu) {
  const double rows = job.optimal(job.layer.rows());
  return rows > 0 && job.layer.in_channels > 4 &&
         rows * static_cast<double>(job.layer.out_channels) <= 128.0 * 128 * gpu.processors;
}

struct Part {
  std::shared_ptr<const Job> job;
  Gpu share;
  Tiling tiling;
  double estimated_us = 0;
};

/// What the blocks of one launch must have in common.
using BlockKind = std::tuple<int64_t, int64_t, int64_t>;
BlockKind kind_of(const Tiling& tiling) { return {tiling.threads(), tiling.cluster(), tiling.blocks_per_processor}; }

std::map<BlockKind, Part> best_of_each_kind(const std::shared_ptr<const Job>& job, const Gpu& share) {
  std::map<BlockKind, Part> best;
  for (const Feed feed : feeds_for(*job)) {
    const double subtiles = job->optimal(subtiles_of(*job, feed));
    for (const Tiling& tiling : tilings_for(*job, feed, share)) {
      if (tiling.persistent || tiling.pair) continue;  // The GPU evens out the parts by dealing out single tiles.
      const Part part{job, share, tiling, estimate_us(*job, tiling, subtiles, share)};
      Part& known = best.try_emplace(kind_of(tiling), part).first->second;
      if (part.estimated_us < known.estimated_us) known = part;
    }
  }
  return best;
}

Kernel generate_together(const Match& match, std::span<const Part> parts) {
  std::vector<size_t> numbers(parts.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  Kernel whole;
  // What the parts have in common must not end up in the first one's namespace.
  for (const char* header : {"prelude", "hopper"}) whole.source += text("#include \"{}.cuh\"\n", header);
  whole.source += text("#define EAVES_PARTS(X) {}\n", join(numbers, " ", [](size_t n) { return text("X({})", n); }));

  Launch launch{
      .kernel = "eaves_wgmma_together", .threads = parts[0].tiling.threads(), .cluster = parts[0].tiling.cluster()};
  for (const size_t number : numbers) {
    const Kernel kernel = generate(*parts[number].job, parts[number].tiling, parts[number].share);
    whole.source +=
        text("#undef EAVES_PART\n#define EAVES_PART part{0}\nnamespace part{0} {{\n{1}}}\n", number, kernel.source);
    Launch& own = launch.parts.emplace_back(Launch::from(kernel.parameters));
    for (const auto& input : kernel.inputs) {
      own.operands.push_back(std::ssize(whole.inputs));
      whole.inputs.push_back(input);
    }
    launch.blocks = launch.blocks + own.blocks;
    launch.shared_bytes = std::max(launch.shared_bytes, own.shared_bytes);
  }
  for (const size_t number : numbers) {
    const auto output = std::ranges::find(match.outputs, parts[number].job->match.outputs[0]) - match.outputs.begin();
    launch.parts[number].operands.push_back(std::ssize(whole.inputs) + output);
  }
  whole.source += "#include \"wgmma_together.cuh\"\n";
  whole.parameters = launch.to_attributes();
  whole.tasks = launch.blocks;
  return whole;
}

class TogetherTactic final : public GpuTactic {
 public:
  explicit TogetherTactic(const Gpu& gpu) : GpuTactic("wgmma together", gpu) {}

  /// Levels belong to the whole graph, so its first layer is the anchor of them all.
  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    if (!gpu().has_wgmma() || !anchor.has(Trait::Contraction)) return {};
    const auto comes_first = [&](const auto& entry) {
      return site.is_open(entry.first) && site.open_nodes.at(entry.first) < site.open_nodes.at(&anchor);
    };
    if (std::ranges::any_of(site.multiply, comes_first)) return {};
    std::vector<Match> matches;
    for (const Nodes& level : levels_of_contractions(site))
      if (std::optional<Match> together = gather(level, site)) matches.push_back(std::move(*together));
    return matches;
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const auto is_within = [&](const Match& part) {
      return std::ranges::all_of(part.nodes, [&](const Node* node) { return match.covers(node); });
    };
    std::vector<std::shared_ptr<const Job>> jobs;
    double operations = 0;
    for (const Node* node : match.nodes)
      if (node->has(Trait::Contraction))
        operations +=
            operations_of(*jobs.emplace_back(std::make_shared<const Job>(longest_job(*node, site, is_within).value())));
    // Blocks start in their order, so the deepest tiles go first.
    std::ranges::stable_sort(jobs, std::greater(),
                             [](const auto& job) { return job->layer.taps() * job->layer.in_channels; });

    std::map<BlockKind, std::vector<Part>> teams;
    for (const auto& job : jobs) {
      Gpu share = gpu();
      share.processors = static_cast<int>(std::ceil(gpu().processors * operations_of(*job) / operations));
      for (auto& [kind, part] : best_of_each_kind(job, share)) teams[kind].push_back(std::move(part));
    }
    std::vector<Candidate> candidates;
    for (const auto& [kind, team] : teams) {
      if (team.size() < jobs.size()) continue;
      const auto& [threads, cluster, blocks] = kind;
      candidates.push_back({text("{} layers, {} threads, {} blocks, split {}", team.size(), threads, blocks, cluster),
                            std::ranges::max(team, {}, &Part::estimated_us).estimated_us,
                            [match, parts = team] { return generate_together(match, parts); }});
    }
    std::ranges::stable_sort(candidates, {}, &Candidate::estimated_us);
    candidates.resize(std::min(candidates.size(), kMostCandidates));
    return candidates;
  }

 private:
  std::optional<Match> gather(const Nodes& level, const Site& site) const {
    const auto needs_no_other = [&](const Match& part) {
      return std::ranges::none_of(part.inputs, [&](const Value* input) {
        return std::ranges::any_of(level, [&](const Node* layer) { return depends_on(*input, *layer, site); });
      });
    };
    Links links;
    for (const Node* node : level) {
      if (links.size() == kMostParts) break;
      if (const std::optional<Job> job = longest_job(*node, site, needs_no_other); job && is_small(*job, gpu()))
        links.push_back(job->links[0]);
    }
    if (links.size() < 2) return std::nullopt;
    Match match = match_of(links, site);
    return falls_apart(match) ? std::optional(std::move(match)) : std::nullopt;
  }
};

}  // namespace
}  // namespace wgmma

std::unique_ptr<Tactic> wgmma_together_tactic(const Gpu& gpu) { return std::make_unique<wgmma::TogetherTactic>(gpu); }

}  // namespace eaves::cuda
