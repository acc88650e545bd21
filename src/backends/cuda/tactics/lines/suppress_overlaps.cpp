#include <algorithm>
#include <cmath>

#include "backends/cuda/tactics/lines/lines.h"
#include "base/text.h"
#include "ops/selection.h"

namespace eaves::cuda {
namespace {

enum Operand : uint8_t { kBoxes, kScores, kMostPerClass, kMostOverlap, kLeastScore };

Lines lines_of(const Node& node) { return {node.inputs[kScores]->shape(), 2}; }

Kernel generate(const Match& match, const Site& site, int64_t threads) {
  const Node& node = *match.nodes[0];
  const Lines lines = lines_of(node);
  const Expr& capacity = node.output()->shape()[lines.axis];
  KernelWriter writer(match, site);
  const auto operand = [&](Operand which, const Index& at = {}) { return writer.element(*node.inputs[which], at); };

  lines.declare(writer, node);
  writer.constants({{"kBatch", power_of_two_for(static_cast<double>(lines.length()->range.max), 32, 1024)}});
  writer.size("capacity", capacity);
  writer.reader("read_most", {}, clamp(operand(kMostPerClass), 0, capacity));
  writer.reader("read_most_overlap", {}, operand(kMostOverlap));
  writer.reader("read_least_score", {}, operand(kLeastScore));
  lines.declare_reader(writer, "read_score", lines.length(), [&](const Index& at) { return operand(kScores, at); });

  Parameters parameters;
  const Expr line = parameters.add("line", lines.count());
  const Index at = lines.index(line, parameters.add("box", lines.length()));
  writer.reader("read_corners", parameters, operand(kBoxes, {at[0], at[2], parameters.add_vector("vector", 4, 4)}));
  return writer.finish("suppress_overlaps", {.blocks = lines.count(), .threads = threads});
}

class SuppressOverlapsTactic final : public NodeTactic {
 public:
  explicit SuppressOverlapsTactic(const Gpu& gpu) : NodeTactic("suppress overlaps", ops::kSuppressOverlaps, gpu) {}

  /// Its time depends on the data, so timing on random inputs would choose no better than this.
  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    constexpr double kTypicalInstructions = 1.5e6;
    const Lines lines = lines_of(*match.nodes[0]);
    const double boxes = optimal(lines.length(), site);
    const double waves = std::ceil(optimal(lines.count(), site) / gpu().processors);
    // Where blocks must share a processor, one can work while another waits at a barrier.
    const int64_t threads = power_of_two_for(8 * boxes, 32, waves > 1 ? 512 : 1024);
    const double instructions = std::min(kTypicalInstructions, 10 * boxes * boxes) + 60 * boxes;
    return {{text("{} threads", threads), gpu().step_us() + waves * gpu().issue_us(instructions, 512),
             [match, &site, threads] { return generate(match, site, threads); }}};
  }
};

}  // namespace

std::unique_ptr<Tactic> suppress_overlaps_tactic(const Gpu& gpu) {
  return std::make_unique<SuppressOverlapsTactic>(gpu);
}

}  // namespace eaves::cuda
