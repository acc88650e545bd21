#pragma once

#include <mutex>
#include <unordered_map>

#include "ops/evaluator.h"

namespace eaves::builder {

Scalar read_scalar(DType dtype, const void* data, int64_t index);
Tensor read_whole(const ops::ElementSource& source, DType dtype);

/// Computes single elements of a graph's values, and of everything before them only what those need.
class Oracle {
 public:
  /// Gives the elements of an input or a constant.
  using Leaves = std::function<ops::ElementSource(const Value&)>;

  Oracle(const Graph& graph, const Leaves& leaves, Bindings sizes, ops::Rounding rounding);

  /// For an output of the graph. The source may outlive the oracle.
  const ops::ElementSource& elements_of(const Value& value) const { return sources_.at(&value); }

 private:
  /// A value whose elements are remembered, since they are dear and may be read many times.
  struct Stage {
    ops::ElementSource compute;
    std::mutex mutex;
    std::unordered_map<int64_t, Scalar> known;

    void read(std::span<const int64_t> positions, std::span<Scalar> into);
  };

  const ops::ElementSource& source_of(const Value& value, const Leaves& leaves);
  ops::ElementSource from_expression(const Value& value, const Leaves& leaves);
  ops::ElementSource from_whole_operands(const Value& value, const Leaves& leaves);

  Bindings sizes_;
  ops::Rounding rounding_;
  std::unordered_map<const Value*, ops::ElementSource> sources_;
};

}  // namespace eaves::builder
