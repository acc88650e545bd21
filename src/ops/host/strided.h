#pragma once

#include "eaves/tensor.h"
#include "ops/host/range.h"

namespace eaves::ops {

Dims dense_strides(const Dims& shape);

/// A tensor's elements seen through other strides, which count elements. The tensor may have any alignment.
class Strided {
 public:
  Strided(Tensor tensor, Dims shape, const Dims& strides, int64_t offset = 0);
  static Strided broadcast(const Tensor& tensor, const Dims& shape);

  /// Copies the elements at some row-major positions.
  void read(Range positions, std::byte* into) const;
  /// All of them, as a dense tensor.
  Tensor gathered() const;

 private:
  struct Axis {
    int64_t size, stride;
  };

  Tensor tensor_;
  Dims shape_;
  std::vector<Axis> axes_;  ///< Innermost first, and merged where they can be, so that runs are long.
  int64_t offset_;
};

}  // namespace eaves::ops
