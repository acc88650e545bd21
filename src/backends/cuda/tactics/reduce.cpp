#include <algorithm>
#include <cmath>

#include "backends/cuda/tactics/loop_nest.h"
#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tactics/traversal.h"
#include "backends/cuda/tactics/workload.h"
#include "base/text.h"
#include "plan/fusion.h"

namespace eaves::cuda {
namespace {

/// The cycles of four loads in a row, which are in flight together, over four.
constexpr double kTurnCycles = 90;

struct Sharing {
  Traversal traversal;
  int64_t split = 1;
  bool terms_adjacent = false;

  int64_t threads() const { return std::max<int64_t>(terms_adjacent ? split : 4 * split, 128); }
};

Kernel generate(const Match& match, const Site& site, const Sharing& sharing) {
  KernelWriter writer(match, site);
  Parameters parameters;
  const Index index = sharing.traversal.index(parameters);
  const LoopNest nest = LoopNest::of(writer.element(*match.outputs[0], index)).value();

  sharing.traversal.declare(writer, nest.count());
  writer.constants({{"kSplit", sharing.split}, {"kTermsAdjacent", sharing.terms_adjacent}});
  writer.size("terms", nest.count());
  writer.combiner(nest.combiner, nest.term.dtype());
  writer.epilogue(parameters, index, nest.rest, nest.term.dtype());
  const Expr position = parameters.add("position", nest.count());
  writer.reader("term", parameters, substitute(nest.term, nest.at(position)));
  writer.set_arithmetic({.is_plain = true});
  return writer.finish("reduce", {.blocks = ceil_div(sharing.traversal.vectors(), sharing.threads() / sharing.split),
                                  .threads = sharing.threads()});
}

class ReduceTactic final : public GpuTactic {
 public:
  explicit ReduceTactic(const Gpu& gpu) : GpuTactic("reduce", gpu) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    if (!anchor.has(Trait::Reduction) || anchor.primitive->element == nullptr) return {};
    if (!anchor.has(Trait::Contraction)) return with_prologues_and_epilogues(anchor, site);
    return Layer::of(anchor) ? std::vector<Match>() : with_epilogues({&anchor}, anchor, site);
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Value& output = *match.outputs[0];
    const std::optional<LoopNest> nest =
        LoopNest::of(KernelWriter(match, site).element(output, index_variables("%i", output.shape())));
    if (!nest) return {};
    const bool terms_adjacent = walks_memory(nest->term, nest->variables.back());
    const Workload work = Workload::of(match, site);
    const double terms = optimal(nest->count(), site);

    std::vector<Candidate> candidates;
    for (const int64_t lanes : {8, 4, 1}) {
      const Traversal traversal = Traversal::of(site.view(&output), site, lanes);
      if (traversal.lanes != lanes || (lanes > 1 && terms_adjacent)) continue;
      for (const int64_t split : {1, 8, 32, 128, 256}) {
        const Sharing sharing{traversal, split, terms_adjacent};
        const bool fits = sharing.threads() * lanes * byte_size_of(*nest) <= 32 << 10;
        if (fits && (split == 1 || static_cast<double>(split) <= 2 * terms))
          candidates.push_back({text("{} lanes, split {}", lanes, split), estimate(sharing, work, terms),
                                [match, &site, sharing] { return generate(match, site, sharing); }});
      }
    }
    return candidates;
  }

 private:
  static int64_t byte_size_of(const LoopNest& nest) { return std::max(bit_width(nest.term.dtype()) / 8, 4); }

  double estimate(const Sharing& sharing, const Workload& work, double terms) const {
    const auto split = static_cast<double>(sharing.split);
    const auto lanes = static_cast<double>(sharing.traversal.lanes);
    const double threads = work.results / lanes * split;
    const double turns = std::ceil(terms / split);
    const double levels = std::ceil(std::log2(split) / 3);
    const double instructions = threads * (turns * (10 + work.window_instructions + lanes * (2 + work.instructions)) +
                                           levels * (10 + 4 * lanes));
    const double scatter = sharing.terms_adjacent && sharing.split < 8 ? 3 : 1;
    return gpu().step_us() + (turns * kTurnCycles + levels * 100) / gpu().clock_mhz +
           std::max(scatter * gpu().transfer_us(work.bytes()), gpu().issue_us(instructions, threads));
  }
};

}  // namespace

std::unique_ptr<Tactic> reduce_tactic(const Gpu& gpu) { return std::make_unique<ReduceTactic>(gpu); }

}  // namespace eaves::cuda
