#include "backends/cuda/tactics/product/product.h"

#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/workload.h"
#include "ops/window.h"
#include "plan/fusion.h"

namespace eaves::cuda {
namespace {

bool fits_an_int(const Expr& size) { return size->range.max < (int64_t{1} << 30); }

/// A factor is a load or a zero, so it is zero wherever its loads are not made.
Expr only_where(const Expr& wanted, const Expr& factor) {
  return transform(factor, [&](const Expr& part) {
    if (part.op() == Op::Require) return required(part.operand(0) | !wanted, part.operand(1));
    if (part.op() != Op::Load) return part;
    return Expr::load(part->slot, part.dtype(), std::span(part->operands).subspan(1), part.operand(0) & wanted);
  });
}

}  // namespace

std::optional<Product> Product::of(const Match& match, KernelWriter& writer, Multiply multiply) {
  const Node& anchor = anchor_of(match);
  if (const std::optional<Layer> layer = Layer::of(anchor)) store_weights_by_filter(writer, *layer, multiply);
  Fused all{index_variables("%i", anchor.output()->shape()), anchor.output()->shape()};
  Product product;
  product.index_ = all.variables;
  if (anchor.is(ops::kConv) || anchor.is(ops::kConvTranspose)) {
    const int64_t groups = ops::groups_of(anchor);
    all.extents[1] = floor_div(all.extents[1], groups);
    all.variables[1] = Expr::index("%member", all.extents[1]);
    all.extents.emplace_back(groups);
    all.variables.push_back(Expr::index("%group", groups));
    product.index_[1] = all.variables.back() * all.extents[1] + all.variables[1];
  }
  const std::optional<LoopNest> nest = LoopNest::of(writer.element(*match.outputs[0], product.index_));
  if (!nest || nest->term.op() != Op::Mul || nest->term.dtype() != DType::Float32) return std::nullopt;
  product.nest_ = *nest;

  for (size_t i = 0; i < all.variables.size(); ++i) {
    if (all.variables[i].is_constant()) continue;
    const auto is_in = [&](size_t factor) { return mentions(nest->term.operand(factor), all.variables[i]->name); };
    Fused& role = !is_in(1) ? product.rows_ : is_in(0) ? product.batches_ : product.columns_;
    role.variables.push_back(all.variables[i]);
    role.extents.push_back(all.extents[i]);
  }
  for (const Expr& size : {product.batches_.size(), product.rows_.size(), product.columns_.size(), product.depth()})
    if (!fits_an_int(size)) return std::nullopt;
  return product;
}

Expr Product::blocks(const Tile& tile) const {
  return batches_.size() * ceil_div(rows_.size(), tile.rows) * ceil_div(columns_.size(), tile.columns);
}

void Product::declare(KernelWriter& writer, const Tile& tile, int64_t factor_lanes, int64_t most_result_lanes) const {
  writer.constants({{"kTileM", tile.rows}, {"kTileN", tile.columns}, {"kTileK", tile.depth}});
  writer.size("batches", batches_.size());
  writer.size("rows", rows_.size());
  writer.size("columns", columns_.size());
  writer.size("depth", depth());
  declare_factor(writer, 0, tile, factor_lanes);
  declare_factor(writer, 1, tile, factor_lanes);

  Parameters parameters;
  Substitution substitution;
  batches_.bind(parameters.add("batch", batches_.size()), substitution);
  rows_.bind(parameters.add("row", rows_.size()), substitution);
  columns_.bind(parameters.add_vector("vector", columns_.size(), lanes_within(columns_.size(), most_result_lanes)),
                substitution);
  writer.epilogue(parameters, substitute(index_, substitution), substitute(nest_.rest, substitution));
}

void Product::Fused::bind(const Expr& position, Substitution& substitution) const {
  const Index values = unflatten(position, extents);
  for (size_t i = 0; i < variables.size(); ++i) substitution[variables[i]->name] = values[i];
}

void Product::declare_factor(KernelWriter& writer, size_t factor, const Tile& tile, int64_t lanes) const {
  const Fused& own = factor == 0 ? rows_ : columns_;
  const Expr& value = nest_.term.operand(factor);
  const bool along_depth = own.variables.empty() || !walks_memory(value, own.variables.back());

  Parameters parameters;
  const auto add = [&](std::string_view name, const Expr& extent, bool is_vector) {
    return is_vector ? parameters.add_vector(name, extent, lanes) : parameters.add(name, extent);
  };
  const int64_t width = factor == 0 ? tile.rows : tile.columns;
  const Expr batch = parameters.add("batch", batches_.size());
  const Expr across = add("across", ceil_div(own.size(), width) * width, !along_depth);
  // Kernels read one tile ahead.
  const Expr deep = add("deep", (ceil_div(depth(), tile.depth) + 1) * tile.depth, along_depth);

  Substitution substitution = nest_.at(deep);
  batches_.bind(batch, substitution);
  own.bind(across, substitution);
  const Expr exists = less(across, own.size()) & less(deep, depth());
  writer.reader(factor == 0 ? "left" : "right", parameters, only_where(exists, substitute(value, substitution)));
  writer.constants({{factor == 0 ? "kLeftAlongDepth" : "kRightAlongDepth", along_depth}});
}

}  // namespace eaves::cuda
