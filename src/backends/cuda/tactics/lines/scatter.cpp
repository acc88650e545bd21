#include <algorithm>

#include "backends/cuda/tactics/lines/lines.h"
#include "base/text.h"
#include "ops/elementwise.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace eaves::cuda {
namespace {

constexpr int64_t kThreads = 128;

enum Operand : uint8_t { kInput, kIndices, kUpdates };

/// The updates may be smaller than the input along the other axes too, and then leave some lines alone.
Expr update_count(const Lines& lines, const Shape& updates, const Index& at) {
  Expr has_updates = Expr::boolean(true);
  for (int64_t axis = 0; axis < std::ssize(updates); ++axis)
    if (axis != lines.axis && updates[axis] != lines.shape[axis])
      has_updates = has_updates & less(at[axis], updates[axis]);
  return select(has_updates, updates[lines.axis], 0);
}

Kernel generate(const Match& match, const Site& site, int64_t owners, int64_t team) {
  const Node& node = *match.nodes[0];
  const Lines lines{node.output()->shape(), ops::axis_of(node)};
  const Shape& updates = node.inputs[kUpdates]->shape();
  const std::optional<Op> combiner = parse_op(node.attributes.get<std::string>("combiner"));
  KernelWriter writer(match, site);
  const auto operand = [&](Operand which, const Index& at) { return writer.element(*node.inputs[which], at); };

  writer.constants({{"kOwners", owners}, {"kTeam", team}, {"kCombines", combiner.has_value()}});
  writer.combiner(combiner.value_or(Op::Max), node.output()->dtype());
  writer.size("inner_lines", product(std::span(lines.shape).subspan(lines.axis + 1)));
  lines.declare(writer, node);
  lines.declare_reader(writer, "read_input", lines.length(), std::bind_front(operand, kInput));
  lines.declare_reader(writer, "read_update", updates[lines.axis], std::bind_front(operand, kUpdates));
  lines.declare_reader(writer, "read_target", updates[lines.axis], [&](const Index& at) {
    const Index source = ops::broadcast_index(at, node.inputs[kIndices]->shape(), updates);
    const Expr target = ops::from_either_end(operand(kIndices, source), lines.length());
    const Expr is_inside = in_bounds(target, lines.length());
    return required(is_inside, select(is_inside, target, -1));
  });
  Parameters parameters;
  const Index start = lines.index(parameters.add("line", lines.count()), 0);
  writer.reader("read_update_count", parameters, update_count(lines, updates, start));
  return writer.finish("scatter", {.blocks = ceil_div(lines.count() * owners * team, kThreads), .threads = kThreads});
}

class ScatterTactic final : public NodeTactic {
 public:
  explicit ScatterTactic(const Gpu& gpu) : NodeTactic("scatter", ops::kScatter, gpu) {}

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    constexpr double kAccessCycles = 150, kManyUpdates = 128;
    const Node& node = *match.nodes[0];
    const Lines lines{node.output()->shape(), ops::axis_of(node)};
    const double length = optimal(lines.length(), site);
    const double updates = optimal(node.inputs[kUpdates]->shape()[lines.axis], site);
    const double transfer_us = gpu().transfer_us(Workload::of(match, site).bytes());
    std::vector<Candidate> candidates;
    for (const int64_t team : {1, 32}) {
      if (team > 1 && updates < kManyUpdates) continue;
      const double looks = updates / static_cast<double>(team);
      for (int64_t owners = power_of_two_for(length, 1, 1 << 16); owners >= 1; owners /= 4) {
        const double threads = optimal(lines.count(), site) * static_cast<double>(owners * team);
        const double accesses = (length / static_cast<double>(team) + updates) / static_cast<double>(owners);
        const double busy_us = std::max(transfer_us, gpu().issue_us(threads * (40 + 10 * (looks + accesses)), threads));
        const double waits_us = (accesses + looks) * kAccessCycles / gpu().clock_mhz;
        candidates.push_back({text("{} owners{}", owners, team > 1 ? ", a warp each" : ""),
                              gpu().step_us() + busy_us + waits_us,
                              [match, &site, owners, team] { return generate(match, site, owners, team); }});
      }
    }
    // The worst ones take so long that they must not even be timed.
    std::ranges::sort(candidates, {}, &Candidate::estimated_us);
    candidates.resize(std::min<size_t>(candidates.size(), 3));
    return candidates;
  }
};

}  // namespace

std::unique_ptr<Tactic> scatter_tactic(const Gpu& gpu) { return std::make_unique<ScatterTactic>(gpu); }

}  // namespace eaves::cuda
