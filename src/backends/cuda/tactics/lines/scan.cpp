#include <algorithm>
#include <cmath>

#include "backends/cuda/tactics/lines/lines.h"
#include "base/text.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace eaves::cuda {
namespace {

constexpr int64_t kItems = 8;

int64_t threads_for(int64_t split) { return std::max<int64_t>(split, 128); }

Kernel generate(const Match& match, const Site& site, int64_t split) {
  const Node& node = *match.nodes[0];
  const Value& input = *node.inputs[0];
  const Lines lines{input.shape(), ops::axis_of(node)};
  KernelWriter writer(match, site);
  writer.constants({{"kSplit", split}, {"kItems", kItems}});
  writer.combiner(parse_op(node.attributes.get<std::string>("combiner")).value(), input.dtype());
  lines.declare(writer, node);
  lines.declare_reader(writer, "read_input", lines.length(),
                       [&](const Index& at) { return writer.element(input, at); });
  return writer.finish("scan",
                       {.blocks = ceil_div(lines.count(), threads_for(split) / split), .threads = threads_for(split)});
}

class ScanTactic final : public NodeTactic {
 public:
  explicit ScanTactic(const Gpu& gpu) : NodeTactic("scan", ops::kCumulate, gpu) {}

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    constexpr double kLoadCycles = 500, kLevelCycles = 80;
    const Node& node = *match.nodes[0];
    const Lines lines{node.output()->shape(), ops::axis_of(node)};
    const bool is_adjacent = site.view(node.output()).strides[lines.axis] == 1;
    const double transfer_us = gpu().transfer_us(Workload::of(match, site).bytes());
    std::vector<Candidate> candidates;
    for (const int64_t split : {1, 16, 128, 1024}) {
      const double turns = std::ceil(optimal(lines.length(), site) / static_cast<double>(split * kItems));
      const double cycles = turns * (kLoadCycles + kLevelCycles * std::log2(split));
      const double threads = optimal(lines.count(), site) * static_cast<double>(split);
      const double busy_us = std::max((is_adjacent == (split > 1) ? 1 : 4) * transfer_us,
                                      gpu().issue_us(threads * turns * 10 * (kItems + std::log2(split)), threads));
      candidates.push_back({text("split {}", split), gpu().step_us() + cycles / gpu().clock_mhz + busy_us,
                            [match, &site, split] { return generate(match, site, split); }});
    }
    return candidates;
  }
};

}  // namespace

std::unique_ptr<Tactic> scan_tactic(const Gpu& gpu) { return std::make_unique<ScanTactic>(gpu); }

}  // namespace eaves::cuda
