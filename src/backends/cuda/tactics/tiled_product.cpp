#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cuda/tactics/fusion.h"
#include "backends/cuda/tactics/loop_nest.h"
#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tactics/workload.h"
#include "base/text.h"
#include "ops/window.h"

namespace eaves::cuda {
namespace {

/// Index variables that count as one.
struct Fused {
  Index variables;
  Shape extents;

  Expr size() const { return product(extents); }

  void bind(const Expr& position, Substitution& substitution) const {
    const Index values = unflatten(position, extents);
    for (size_t i = 0; i < variables.size(); ++i) substitution[variables[i]->name] = values[i];
  }
};

/// A contraction as batches of matrix products. Each variable of the result's index is a row if only the left factor
/// depends on it, a column if only the right one does, and part of the batch if both do.
struct Product {
  Index index;
  LoopNest nest;
  Fused batches, rows, columns;

  static std::optional<Product> of(const Match& match, KernelWriter& writer) {
    const Node& anchor = anchor_of(match);
    Fused all{index_variables("%i", anchor.output()->shape()), anchor.output()->shape()};
    Index index = all.variables;
    if (anchor.is(ops::kConv) || anchor.is(ops::kConvTranspose)) {
      const int64_t groups = ops::groups_of(anchor);
      all.extents[1] = floor_div(all.extents[1], groups);
      all.variables[1] = Expr::index("%member", all.extents[1]);
      all.extents.emplace_back(groups);
      all.variables.push_back(Expr::index("%group", groups));
      index[1] = all.variables.back() * all.extents[1] + all.variables[1];
    }
    const std::optional<LoopNest> nest = LoopNest::of(writer.element(*match.outputs[0], index));
    if (!nest || nest->term.op() != Op::Mul || nest->term.dtype() != DType::Float32) return std::nullopt;

    Product product{index, *nest};
    for (size_t i = 0; i < all.variables.size(); ++i) {
      if (all.variables[i].is_constant()) continue;
      const auto is_in = [&](size_t factor) { return mentions(nest->term.operand(factor), all.variables[i]->name); };
      Fused& role = !is_in(1) ? product.rows : is_in(0) ? product.batches : product.columns;
      role.variables.push_back(all.variables[i]);
      role.extents.push_back(all.extents[i]);
    }
    const auto fits = [](const Expr& size) { return size->range.max < (int64_t{1} << 30); };
    if (!fits(product.batches.size()) || !fits(product.rows.size()) || !fits(product.columns.size()) ||
        !fits(nest->count()))
      return std::nullopt;
    return product;
  }
};

struct Tiling {
  int64_t tile_m, tile_n, each_m, each_n;

  int64_t threads() const { return tile_m / each_m * (tile_n / each_n); }
  Expr blocks(const Product& product) const {
    return product.batches.size() * ceil_div(product.rows.size(), tile_m) * ceil_div(product.columns.size(), tile_n);
  }
};

constexpr std::array<Tiling, 5> kTilings = {
    {{128, 128, 8, 8}, {128, 64, 8, 4}, {64, 64, 4, 4}, {32, 32, 2, 2}, {128, 16, 4, 4}}};

void declare_factor(KernelWriter& writer, const Product& product, size_t factor) {
  const Fused& own = factor == 0 ? product.rows : product.columns;
  Parameters parameters;
  Substitution substitution;
  product.batches.bind(parameters.add("batch", product.batches.size()), substitution);
  own.bind(parameters.add("across", own.size()), substitution);
  substitution.merge(product.nest.at(parameters.add("deep", product.nest.count())));
  const Expr& value = product.nest.term.operand(factor);
  writer.reader(factor == 0 ? "left" : "right", parameters, substitute(value, substitution));
  const bool along_depth = own.variables.empty() || !walks_memory(value, own.variables.back());
  writer.constants({{factor == 0 ? "kLeftAlongDepth" : "kRightAlongDepth", along_depth}});
}

Kernel generate(const Match& match, const Site& site, const Tiling& tiling) {
  KernelWriter writer(match, site);
  const Product product = Product::of(match, writer).value();
  writer.constants(
      {{"kTileM", tiling.tile_m}, {"kTileN", tiling.tile_n}, {"kEachM", tiling.each_m}, {"kEachN", tiling.each_n}});
  writer.size("batches", product.batches.size());
  writer.size("rows", product.rows.size());
  writer.size("columns", product.columns.size());
  writer.size("depth", product.nest.count());
  declare_factor(writer, product, 0);
  declare_factor(writer, product, 1);

  Parameters parameters;
  Substitution substitution;
  product.batches.bind(parameters.add("batch", product.batches.size()), substitution);
  product.rows.bind(parameters.add("row", product.rows.size()), substitution);
  const int64_t lanes = lanes_within(product.columns.size(), std::min<int64_t>(tiling.each_n, 4));
  product.columns.bind(parameters.add_vector("vector", product.columns.size(), lanes), substitution);
  writer.epilogue(parameters, substitute(product.index, substitution), substitute(product.nest.rest, substitution));
  return writer.finish("tiled_product", {.blocks = tiling.blocks(product), .threads = tiling.threads()});
}

class TiledProductTactic final : public GpuTactic {
 public:
  explicit TiledProductTactic(const Gpu& gpu) : GpuTactic("tiled product", gpu) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    return anchor.has(Trait::Contraction) ? with_epilogues({&anchor}, anchor, site) : std::vector<Match>();
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    KernelWriter writer(match, site);
    const std::optional<Product> product = Product::of(match, writer);
    if (!product) return {};
    const double steps = std::ceil(optimal(product->nest.count(), site) / 16) + 1;
    const double transfer_us = gpu().transfer_us(Workload::of(match, site).bytes());
    std::vector<Candidate> candidates;
    for (const Tiling& tiling : kTilings) {
      // A step multiplies 16 deep, and spends some twenty instructions on each element that it stages.
      const auto step_instructions =
          static_cast<double>(16 * (tiling.tile_m * tiling.tile_n * 5 / 4 + 20 * (tiling.tile_m + tiling.tile_n)));
      const double waves = std::ceil(optimal(tiling.blocks(*product), site) / gpu().processors);
      const double cycles = steps * std::max(waves * step_instructions / 100, 800.0);
      candidates.push_back({text("{}x{}", tiling.tile_m, tiling.tile_n),
                            gpu().step_us() + std::max(cycles / gpu().clock_mhz, transfer_us),
                            [match, &site, tiling] { return generate(match, site, tiling); }});
    }
    return candidates;
  }
};

}  // namespace

std::unique_ptr<Tactic> tiled_product_tactic(const Gpu& gpu) { return std::make_unique<TiledProductTactic>(gpu); }

}  // namespace eaves::cuda
