#include <algorithm>
#include <cmath>

#include "backends/cuda/tactics/row_statistics.h"
#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tactics/traversal.h"
#include "backends/cuda/tactics/workload.h"
#include "base/text.h"
#include "ops/reduce.h"

namespace eaves::cuda {
namespace {

struct Sharing {
  Traversal rows, terms;
  int64_t split;

  int64_t threads() const { return std::max<int64_t>(split, 128); }
};

Kernel generate(const Match& match, const Site& site, const Sharing& sharing) {
  Parameters parameters;
  Index index = sharing.rows.index(parameters, "row");
  std::ranges::transform(index, sharing.terms.index(parameters), index.begin(), std::plus());
  const RowStatistics statistics(match, parameters);

  KernelWriter writer(match, site);
  writer.constants({{"kSplit", sharing.split}, {"kLanes", sharing.terms.lanes}});
  writer.size("rows", sharing.rows.vectors());
  writer.size("vectors", sharing.terms.vectors());
  writer.writer("write_result", parameters, index,
                writer.element_given(statistics.results(), *match.outputs[0], index));
  statistics.declare(writer, parameters, index, statistics.results());
  return writer.finish("normalize", {.blocks = ceil_div(sharing.rows.vectors(), sharing.threads() / sharing.split),
                                     .threads = sharing.threads()});
}

class NormalizeTactic final : public GpuTactic {
 public:
  explicit NormalizeTactic(const Gpu& gpu) : GpuTactic("normalize", gpu) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    return normalizations_from(anchor, site);
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Value& output = *match.outputs[0];
    View rows = site.view(&output);
    View terms = rows;
    std::ranges::fill(terms.shape, 1);
    for (const int64_t axis : ops::axes_of(anchor_of(match))) std::swap(rows.shape[axis], terms.shape[axis]);
    const int64_t full_vector = std::clamp<int64_t>(16 / element_bytes(output, site), 4, 8);
    Sharing sharing{Traversal::of(rows, site, 1), Traversal::of(terms, site, full_vector), 1};
    const bool terms_adjacent = !sharing.terms.order.empty() && terms.strides[sharing.terms.order.back()] == 1;

    const double vectors = optimal(sharing.terms.vectors(), site);
    std::vector<Candidate> candidates;
    for (; sharing.split <= 1024 && (sharing.split == 1 || static_cast<double>(sharing.split) < 2 * vectors);
         sharing.split *= 2)
      candidates.push_back({text("split {}", sharing.split), estimate(match, site, sharing, terms_adjacent),
                            [match, &site, sharing] { return generate(match, site, sharing); }});
    std::ranges::stable_sort(candidates, {}, &Candidate::estimated_us);
    candidates.resize(std::min<size_t>(candidates.size(), 4));
    return candidates;
  }

 private:
  double estimate(const Match& match, const Site& site, const Sharing& sharing, bool terms_adjacent) const {
    constexpr double kTurnCycles = 60, kLevelCycles = 30;
    const Workload work = Workload::of(match, site);
    const auto passes = static_cast<double>(
        std::ranges::count_if(match.nodes, [](const Node* node) { return node->has(Trait::Reduction); }));
    const auto split = static_cast<double>(sharing.split);
    const double threads = optimal(sharing.rows.vectors(), site) * split;
    const double turns = (passes + 1) * std::ceil(optimal(sharing.terms.vectors(), site) / split);
    const double levels = passes * std::log2(split);
    const double each_turn = 8 + static_cast<double>(sharing.terms.lanes) * (2 + work.instructions / 2);
    const double scatter = terms_adjacent ? std::max(4 / split, 1.0) : std::min(split, 8.0);
    return gpu().step_us() + (turns * kTurnCycles + levels * kLevelCycles) / gpu().clock_mhz +
           std::max(scatter * gpu().transfer_us(work.bytes()),
                    gpu().issue_us(threads * (turns * each_turn + 3 * levels), threads));
  }
};

}  // namespace

std::unique_ptr<Tactic> normalize_tactic(const Gpu& gpu) { return std::make_unique<NormalizeTactic>(gpu); }

}  // namespace eaves::cuda
