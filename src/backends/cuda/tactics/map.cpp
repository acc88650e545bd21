#include <algorithm>

#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tactics/traversal.h"
#include "backends/cuda/tactics/workload.h"
#include "base/text.h"
#include "ops/quantization.h"
#include "plan/rearranging.h"

namespace eaves::cuda {
namespace {

constexpr int64_t kThreads = 128;
/// The cycles from one turn of a loop that loads to the next.
constexpr double kTurnCycles = 60;

Kernel generate(const Match& match, const Site& site, const Traversal& traversal) {
  KernelWriter writer(match, site);
  Parameters parameters;
  const Index index = traversal.index(parameters);
  traversal.declare(writer);
  writer.writer("compute", parameters, index, writer.element(*match.outputs[0], index));
  return writer.finish("map", {.blocks = ceil_div(traversal.vectors(), kThreads), .threads = kThreads});
}

/// Where the result and an operand lie in different orders: threads follow the operand, and lanes the result.
std::optional<Traversal> transposing(const Match& match, const Site& site, Traversal traversal, int64_t most_lanes) {
  for (const Value* input : match.inputs) {
    if (input->constant || input->shape() != traversal.shape || traversal.order.empty()) continue;
    const int64_t innermost = Traversal::of(site.view(input), site, 1).order.back();
    if (innermost == traversal.order.back()) continue;
    traversal.lane_axis = traversal.order.back();
    traversal.lanes = lanes_within(traversal.shape[traversal.lane_axis], most_lanes);
    std::erase(traversal.order, innermost);
    traversal.order.push_back(innermost);
    return traversal;
  }
  return std::nullopt;
}

/// The turns of the loops behind each result, roughly.
double turns_in(const Match& match, const Site& site) {
  if (!match.nodes.back()->has(Trait::Reduction)) return 1;
  const Value& output = *match.outputs[0];
  double turns = 1;
  visit(KernelWriter(match, site).element(output, index_variables("%i", output.shape())), [&](const Expr& part) {
    if (part.op() != Op::Reduce) return;
    const double extent = std::max(optimal(part.operand(1), site), 1.0);
    turns = part.operand(2).op() == Op::Reduce ? turns * extent : std::max(turns, extent);
  });
  return turns;
}

class MapTactic final : public GpuTactic {
 public:
  explicit MapTactic(const Gpu& gpu) : GpuTactic("map", gpu) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    if (anchor.primitive->element == nullptr) return {};
    if (anchor.has(Trait::Contraction)) return {Match::of({&anchor}, site)};
    std::vector<Nodes> groups = prologues_of(anchor, site);
    if (!anchor.has(Trait::Reduction))
      std::ranges::move(prologues_through_views(groups.back(), site), std::back_inserter(groups));
    std::vector<Match> matches;
    for (Nodes& nodes : groups) matches.push_back(Match::of(std::move(nodes), site));
    return matches;
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Workload work = Workload::of(match, site);
    const double turns = turns_in(match, site);
    std::vector<Candidate> candidates;
    const auto offer = [&](const Traversal& traversal, double handicap) {
      const auto lanes = static_cast<double>(traversal.lanes);
      const double instructions =
          work.results * turns * (work.instructions + 2 + (16 + work.window_instructions) / lanes);
      const double busy_us =
          std::max(gpu().transfer_us(work.bytes()), gpu().issue_us(instructions, work.results / lanes));
      candidates.push_back({text("{} lanes{}", traversal.lanes, traversal.lane_axis < 0 ? "" : ", transposing"),
                            gpu().step_us() + handicap * busy_us + (turns - 1) * kTurnCycles / gpu().clock_mhz,
                            [match, &site, traversal] { return generate(match, site, traversal); }});
    };

    const Value& output = *match.outputs[0];
    // More lanes of a wide operand than 32 bytes would spread a warp's loads thinly.
    const auto is_narrow = [&](const Value* input) { return input->constant || element_bytes(*input, site) <= 2; };
    const bool is_bytes = ops::is_code(output.dtype()) && std::ranges::all_of(match.inputs, is_narrow);
    const int64_t full_vector = is_bytes ? 16 : std::min<int64_t>(16 / element_bytes(output, site), 8);
    const Traversal in_order = Traversal::of(site.view(&output), site, full_vector);
    const std::optional<Traversal> across = transposing(match, site, in_order, std::min<int64_t>(2 * full_vector, 16));
    offer(in_order, across ? 2 : 1);
    if (across) offer(*across, 1.3);
    // Fewer lanes make more threads, and neighbouring threads then read neighbouring places whatever the expression.
    const bool is_plain =
        std::ranges::all_of(match.nodes, [](const Node* node) { return node->has(Trait::Elementwise); });
    if (in_order.lanes > 1 && !is_plain) offer(Traversal::of(site.view(&output), site, 1), 1.3);
    return candidates;
  }
};

}  // namespace

std::unique_ptr<Tactic> map_tactic(const Gpu& gpu) { return std::make_unique<MapTactic>(gpu); }

}  // namespace eaves::cuda
