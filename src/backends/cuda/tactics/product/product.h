// A contraction as batches of matrix products, whose matrices exist only as expressions.
#pragma once

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/tactics/loop_nest.h"

namespace eaves::cuda {

/// Each variable of the result's index is a row if only the left factor depends on it, a column if only the right one
/// does, and part of the batch if both do.
class Product {
 public:
  /// How much of the matrices a block takes at once. Readers give zeros up to the end of the last tile.
  struct Tile {
    int64_t rows, columns, depth;
  };

  /// Nothing unless it sums in float32, and its sizes fit an int. Constant weights are packed for `multiply`.
  static std::optional<Product> of(const Match& match, KernelWriter& writer, Multiply multiply);

  Expr blocks(const Tile& tile) const;
  Expr depth() const { return nest_.count(); }

  /// Declares the sizes and the tile's, `left` and `right` with (args, batch, across, deep, values), and the epilogue
  /// for (batch, row, vector). The factors are read in vectors along the way in which they lie in memory, which
  /// kLeftAlongDepth and kRightAlongDepth give.
  void declare(KernelWriter& writer, const Tile& tile, int64_t factor_lanes, int64_t most_result_lanes) const;

 private:
  /// Index variables that count as one.
  struct Fused {
    Index variables;
    Shape extents;

    Expr size() const { return product(extents); }
    void bind(const Expr& position, Substitution& substitution) const;
  };

  void declare_factor(KernelWriter& writer, size_t factor, const Tile& tile, int64_t lanes) const;

  Index index_;
  LoopNest nest_;
  Fused batches_, rows_, columns_;
};

}  // namespace eaves::cuda
