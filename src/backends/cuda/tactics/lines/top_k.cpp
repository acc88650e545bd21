#include <algorithm>
#include <cmath>

#include "backends/cuda/codegen/scalar_code.h"
#include "backends/cuda/tactics/lines/lines.h"
#include "base/text.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace eaves::cuda {
namespace {

constexpr int64_t kPoolBytes = 32 << 10;

Kernel generate(const Match& match, const Site& site, int64_t threads) {
  const Node& node = *match.nodes[0];
  const Value& input = *node.inputs[0];
  const Lines lines{input.shape(), ops::axis_of(node)};
  const Expr& wanted = node.output()->shape()[lines.axis];
  const bool is_wide = bit_width(input.dtype()) > 32;
  const int64_t largest_pool = kPoolBytes / (is_wide ? 16 : 8);
  const int64_t batch = std::clamp<int64_t>(wanted->range.max, 1, largest_pool / 2);

  KernelWriter writer(match, site);
  writer.declare(text("using Value = {};", register_type(Expr::argument(0, input.dtype()))));
  writer.declare(is_wide ? "using Key = u64;" : "using Key = u32;");
  writer.constants({{"kLargest", node.attributes.get<int64_t>("largest")},
                    {"kBatch", batch},
                    {"kPool", power_of_two_for(static_cast<double>(batch + 2 * threads), 1, largest_pool)}});
  writer.size("wanted", wanted);
  lines.declare(writer, node);
  lines.declare_reader(writer, "read_input", lines.length(),
                       [&](const Index& at) { return writer.element(input, at); });
  return writer.finish("top_k", {.blocks = lines.count(), .threads = threads});
}

class TopKTactic final : public NodeTactic {
 public:
  explicit TopKTactic(const Gpu& gpu) : NodeTactic("top k", ops::kTopK, gpu) {}

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Node& node = *match.nodes[0];
    const Lines lines{node.inputs[0]->shape(), ops::axis_of(node)};
    const double length = optimal(lines.length(), site);
    const double wanted = optimal(node.output()->shape()[lines.axis], site);
    std::vector<Candidate> candidates;
    for (int64_t threads = 32; threads <= 1024 && (threads == 32 || static_cast<double>(threads) <= length);
         threads *= 2) {
      const auto each = static_cast<double>(threads);
      const double pool = std::min(wanted + 2 * each, length) + 1;
      const double sorts = 1 + std::log2(length / pool + 1);
      const double turns = length / each + sorts * std::pow(std::log2(pool), 2) / 2 * std::ceil(pool / each / 2);
      const double all_threads = optimal(lines.count(), site) * each;
      candidates.push_back({text("{} threads", threads),
                            gpu().step_us() + gpu().issue_us(20 * turns * all_threads, all_threads),
                            [match, &site, threads] { return generate(match, site, threads); }});
    }
    return candidates;
  }
};

}  // namespace

std::unique_ptr<Tactic> top_k_tactic(const Gpu& gpu) { return std::make_unique<TopKTactic>(gpu); }

}  // namespace eaves::cuda
