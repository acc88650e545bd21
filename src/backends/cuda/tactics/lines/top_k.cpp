#include <algorithm>
#include <cmath>

#include "backends/cuda/codegen/scalar_code.h"
#include "backends/cuda/tactics/lines/lines.h"
#include "base/text.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace eaves::cuda {
namespace {

/// Of shared memory: for the entries of a batch, and for the keys of a whole line.
constexpr int64_t kPoolBytes = 32 << 10;
constexpr int64_t kLineBytes = 47 << 10;

struct Sort {
  const Node& node;
  Lines lines;
  Expr wanted;
  int64_t key_bytes;

  explicit Sort(const Match& match)
      : node(*match.nodes[0]),
        lines{node.inputs[0]->shape(), ops::axis_of(node)},
        wanted(node.output()->shape()[lines.axis]),
        key_bytes(bit_width(node.inputs[0]->dtype()) > 32 ? 8 : 4) {}

  void declare(KernelWriter& writer) const {
    const Value& input = *node.inputs[0];
    writer.declare(text("using Value = {};", register_type(Expr::argument(0, input.dtype()))));
    writer.declare(text("using Key = u{};", 8 * key_bytes));
    writer.constants({{"kLargest", node.attributes.get<int64_t>("largest")}});
    writer.size("wanted", wanted);
    lines.declare(writer, node);
    lines.declare_reader(writer, "read_input", lines.length(),
                         [&](const Index& at) { return writer.element(input, at); });
  }

  int64_t batch(int64_t threads) const {
    return std::min(std::min(wanted->range.max, kMaxSize) + threads, kPoolBytes / (2 * key_bytes));
  }
};

Kernel by_buckets(const Match& match, const Site& site, int64_t threads) {
  const Sort sort(match);
  KernelWriter writer(match, site);
  sort.declare(writer);
  writer.constants({{"kBatch", sort.batch(threads)}});
  return writer.finish("top_k", {.blocks = sort.lines.count(), .threads = threads});
}

Kernel by_counting(const Match& match, const Site& site, int64_t threads, int64_t items) {
  const Sort sort(match);
  const Expr blocks = max(ceil_div(sort.lines.length(), threads / 32 * items), 1);
  KernelWriter writer(match, site);
  sort.declare(writer);
  writer.constants({{"kLongest", sort.lines.length()->range.max}, {"kItems", items}});
  writer.size("blocks_per_line", blocks);
  return writer.finish("count_ranks", {.blocks = sort.lines.count() * blocks, .threads = threads});
}

class TopKTactic final : public NodeTactic {
 public:
  explicit TopKTactic(const Gpu& gpu) : NodeTactic("top k", ops::kTopK, gpu) {}

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Sort sort(match);
    const double lines = optimal(sort.lines.count(), site);
    const double length = optimal(sort.lines.length(), site);
    const double wanted = optimal(sort.wanted, site);
    std::vector<Candidate> candidates;
    for (int64_t threads = 32; threads <= 1024 && (threads == 32 || static_cast<double>(threads) <= length);
         threads *= 2) {
      const auto each = static_cast<double>(threads);
      const double batches = std::ceil(wanted / static_cast<double>(sort.batch(threads)));
      const double instructions = batches * (1000 * each + 150 * length) + 200 * wanted;
      candidates.push_back({text("buckets, {} threads", threads), estimate(instructions, lines, each),
                            [match, &site, threads] { return by_buckets(match, site, threads); }});
    }
    if (sort.lines.length()->range.max > kLineBytes / sort.key_bytes) return candidates;

    for (const auto& [threads, items] : {std::pair<int64_t, int64_t>{256, 1}, {512, 2}, {1024, 4}}) {
      const auto each = static_cast<double>(threads);
      const double own = each / 32 * static_cast<double>(items);
      const double instructions = 1000 * each + 40 * length + 8 * own * length;
      candidates.push_back({text("counting, {} threads", threads),
                            estimate(instructions, lines * std::ceil(length / own), each),
                            [match, &site, threads, items] { return by_counting(match, site, threads, items); }});
    }
    return candidates;
  }

 private:
  /// For blocks that each issue this many instructions, on one processor.
  double estimate(double instructions, double blocks, double threads) const {
    return gpu().step_us() + std::max(gpu().issue_us(instructions, std::min(threads, 512.0)),
                                      gpu().issue_us(instructions * blocks, threads * blocks));
  }
};

}  // namespace

std::unique_ptr<Tactic> top_k_tactic(const Gpu& gpu) { return std::make_unique<TopKTactic>(gpu); }

}  // namespace eaves::cuda
