// Primitives that slide a window over tensors of shape [batch, channels, spatial...].
#pragma once

#include "ir/graph.h"

namespace eaves::ops {

/// Each field has an entry for each spatial axis.
struct Window {
  Dims size;
  Dims strides;
  Dims dilations;
  Shape pads_before;
  Shape pads_after;

  static Window of(const Node& node);
};

extern const Primitive kConv, kConvTranspose, kPool;

/// Operands: input, weights [out channels, in channels / groups, window...], and a bias [out channels] or null.
Value* conv(Graph& graph, Value* input, Value* weights, Value* bias, const Window& window, int64_t groups);

/// The same, with weights [in channels, out channels / groups, window...]. Pads crop the result; negative ones grow it.
Value* conv_transpose(Graph& graph, Value* input, Value* weights, Value* bias, const Window& window, int64_t groups);

int64_t groups_of(const Node& conv);

struct Pooling {
  enum class Kind { Max, Average };

  Kind kind = Kind::Max;
  /// How much of the window's padding counts towards an average's divisor, for each spatial axis. Empty means none.
  /// Padding is never a candidate for the maximum.
  Shape counted_before;
  Shape counted_after;

  static Pooling of(const Node& node);
};

Value* pool(Graph& graph, Value* input, const Window& window, const Pooling& pooling);

/// What the sum is divided by at `index` of an average pool's result, as an Int64.
Expr pool_divisor(const Node& pool, const Index& index);

}  // namespace eaves::ops
