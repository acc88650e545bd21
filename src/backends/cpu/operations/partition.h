#pragma once

#include "backends/cpu/operations/operation.h"

namespace eaves::cpu {

/// How the result of a product is cut into tasks.
class Partition {
 public:
  /// The operand that each task must first copy its part of.
  enum class Copies { Neither, A, B };

  /// For each of `products` that are alike. The depth counts 32 bits at a time.
  Partition(int64_t products, int64_t rows, int64_t columns, int64_t depth, Copies copies, int64_t panel,
            const Kernels& kernels);

  int64_t count() const { return row_parts_ * column_parts_; }
  Rectangle operator[](int64_t task) const;

 private:
  int64_t rows_, columns_, panel_;
  int64_t row_parts_, column_parts_;
  int64_t row_unit_;  ///< Whole tiles are faster, but not at the price of uneven threads.
  bool by_rows_;  ///< Whether successive tasks, which one thread mostly takes, have the same rows or the same columns.
};

}  // namespace eaves::cpu
