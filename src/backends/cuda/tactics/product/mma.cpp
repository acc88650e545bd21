#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/operands.h"
#include "backends/cuda/tactics/product/product.h"
#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tactics/workload.h"
#include "base/text.h"
#include "plan/fusion.h"

namespace eaves::cuda {
namespace {

struct Tiling {
  int64_t rows, columns, depth_bytes, warps_m, warps_n;

  int64_t threads() const { return 32 * warps_m * warps_n; }
  Product::Tile tile(Multiply multiply) const { return {rows, columns, depth_bytes / operand_bytes(multiply)}; }
};

/// Each fits twice into the 48 KiB of shared memory that every GPU has.
constexpr auto kTilings = std::to_array<Tiling>({{128, 128, 64, 2, 4},
                                                 {128, 64, 64, 4, 2},
                                                 {128, 32, 64, 4, 1},
                                                 {64, 64, 64, 2, 2},
                                                 {64, 64, 128, 4, 2},
                                                 {32, 32, 256, 2, 2}});

Kernel generate(const Match& match, const Site& site, Multiply multiply, const Tiling& tiling) {
  KernelWriter writer(match, site);
  const Product product = Product::of(match, writer, multiply).value();
  writer.element_type(operand_type(multiply));
  writer.constants({{"kWarpsM", tiling.warps_m}});
  product.declare(writer, tiling.tile(multiply), 16 / operand_bytes(multiply), 8);
  return writer.finish("mma_product", {.blocks = product.blocks(tiling.tile(multiply)), .threads = tiling.threads()});
}

class MmaProductTactic final : public GpuTactic {
 public:
  explicit MmaProductTactic(const Gpu& gpu) : GpuTactic("mma product", gpu) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    if (!anchor.has(Trait::Contraction)) return {};
    if (const Multiply multiply = site.multiply.at(&anchor); !gpu().has_mma(multiply) || has_8_bits(multiply))
      return {};
    return with_epilogues({&anchor}, anchor, site);
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    constexpr double kLoadCycles = 600;
    const Multiply multiply = site.multiply.at(&anchor_of(match));
    KernelWriter writer(match, site);
    const std::optional<Product> product = Product::of(match, writer, multiply);
    if (!product) return {};
    const double transfer_us = gpu().transfer_us(Workload::of(match, site).bytes());
    // Fitted on an H100. Slower tensor cores cost more than their share, since staging does not overlap them.
    const double each_product = 1.28 + 1.5 * (product_cycles(gpu()) - 1.55);
    std::vector<Candidate> candidates;
    for (const Tiling& tiling : kTilings) {
      const Product::Tile tile = tiling.tile(multiply);
      // Cycles of one processor: to stage and to multiply a step, and to finish a tile.
      const auto area = static_cast<double>(tile.rows * tile.columns);
      const double step = static_cast<double>(tiling.depth_bytes) *
                          (static_cast<double>(tile.rows + tile.columns) / 40 + area / 4096 * each_product);
      const double finish = area / 12;
      const double steps = optimal(ceil_div(product->depth(), tile.depth), site);
      const double waves = std::ceil(optimal(product->blocks(tile), site) / gpu().processors);
      const double cycles = steps * std::max(waves * step, kLoadCycles + step / 2) + waves * finish + kLoadCycles;
      candidates.push_back({text("{}x{}x{}B", tile.rows, tile.columns, tiling.depth_bytes),
                            gpu().step_us() + std::hypot(cycles / gpu().clock_mhz, transfer_us),
                            [match, &site, multiply, tiling] { return generate(match, site, multiply, tiling); }});
    }
    return candidates;
  }
};

}  // namespace

std::unique_ptr<Tactic> mma_product_tactic(const Gpu& gpu) { return std::make_unique<MmaProductTactic>(gpu); }

}  // namespace eaves::cuda
