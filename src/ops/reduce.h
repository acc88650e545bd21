// Primitives that combine elements along axes. Reduced axes stay, with size 1.
#pragma once

#include "ir/graph.h"

namespace eaves::ops {

extern const Primitive kReduce, kArgReduce, kSoftmax;

enum class Reduction { Sum, Mean, Product, Min, Max };

/// `axes` ascend. Sums of 16-bit floats accumulate in float32.
Value* reduce(Graph& graph, Value* input, Reduction reduction, Dims axes);
Reduction reduction_of(const Node& reduce);
const Dims& axes_of(const Node& reduce);

/// The Int64 position of the first, or else the last, Min or Max along an axis.
Value* arg_reduce(Graph& graph, Value* input, Reduction reduction, int64_t axis, bool last);

Value* softmax(Graph& graph, Value* input, int64_t axis, bool logarithm = false);

}  // namespace eaves::ops
