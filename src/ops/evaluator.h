// Running primitives on the host: what constant folding, the reference back end and the check of kernels share.
#pragma once

#include "ir/graph.h"
#include "ir/scalar.h"

namespace eaves::ops {

/// Runs one node, whatever form its meaning has. `sizes` binds the symbols in its types and attributes.
std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes = {});

/// Runs a graph node by node, freeing each tensor after its last use.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, const Bindings& sizes = {});

/// A tensor that an expression loads from, which need not exist in memory.
struct ElementSource {
  Dims shape;
  /// Fills `into` with the elements at row-major `positions`. Several threads call it at once.
  std::function<void(std::span<const int64_t> positions, std::span<Scalar> into)> read;
};

ElementSource element_source(const Tensor& tensor);

enum class Rounding {
  Declared,  ///< After each operation, to its type. Reductions accumulate in double all the same.
  Double,    ///< Not at all where data is involved. Arithmetic on indices and sizes still rounds as declared.
};

/// Evaluates `element`, an expression of the index `variables` and of `sizes`, at row-major `positions` of `shape`.
/// Its Load of slot i reads `sources[i]`.
std::vector<Scalar> evaluate_at(const Expr& element, const Index& variables, const Dims& shape,
                                std::span<const int64_t> positions, std::span<const ElementSource> sources,
                                const Bindings& sizes, Rounding rounding);

}  // namespace eaves::ops
