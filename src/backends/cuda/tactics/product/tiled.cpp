#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cuda/tactics/product/product.h"
#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tactics/workload.h"
#include "base/text.h"
#include "plan/fusion.h"

namespace eaves::cuda {
namespace {

struct Tiling {
  Product::Tile tile;
  int64_t each_m, each_n;

  int64_t threads() const { return tile.rows / each_m * (tile.columns / each_n); }
};

constexpr auto kTilings = std::to_array<Tiling>(
    {{{128, 128, 16}, 8, 8}, {{128, 64, 16}, 8, 4}, {{64, 64, 16}, 4, 4}, {{32, 32, 16}, 2, 2}, {{128, 16, 16}, 4, 4}});

Kernel generate(const Match& match, const Site& site, const Tiling& tiling) {
  KernelWriter writer(match, site);
  const Product product = Product::of(match, writer, Multiply::Exact).value();
  writer.constants({{"kEachM", tiling.each_m}, {"kEachN", tiling.each_n}});
  product.declare(writer, tiling.tile, 1, std::min<int64_t>(tiling.each_n, 4));
  writer.set_arithmetic({.is_plain = true});
  return writer.finish("tiled_product", {.blocks = product.blocks(tiling.tile), .threads = tiling.threads()});
}

class TiledProductTactic final : public GpuTactic {
 public:
  explicit TiledProductTactic(const Gpu& gpu) : GpuTactic("tiled product", gpu) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    return anchor.has(Trait::Contraction) ? with_epilogues({&anchor}, anchor, site) : std::vector<Match>();
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    KernelWriter writer(match, site);
    const std::optional<Product> product = Product::of(match, writer, Multiply::Exact);
    if (!product) return {};
    const double transfer_us = gpu().transfer_us(Workload::of(match, site).bytes());
    std::vector<Candidate> candidates;
    for (const Tiling& tiling : kTilings) {
      const auto [rows, columns, depth] = tiling.tile;
      // A step spends some twenty instructions on each element that it stages.
      const double step_instructions = 1.25 * static_cast<double>(depth * (rows * columns + 16 * (rows + columns)));
      const double steps = optimal(ceil_div(product->depth(), depth) + 1, site);
      const double waves = std::ceil(optimal(product->blocks(tiling.tile), site) / gpu().processors);
      const double cycles = steps * std::max(waves * step_instructions / 100, 800.0);
      candidates.push_back({text("{}x{}", rows, columns),
                            gpu().step_us() + std::max(cycles / gpu().clock_mhz, transfer_us),
                            [match, &site, tiling] { return generate(match, site, tiling); }});
    }
    return candidates;
  }
};

}  // namespace

std::unique_ptr<Tactic> tiled_product_tactic(const Gpu& gpu) { return std::make_unique<TiledProductTactic>(gpu); }

}  // namespace eaves::cuda
