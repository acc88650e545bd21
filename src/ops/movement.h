// Primitives that rearrange elements. Axes count from 0 and are never negative: formats resolve their own spellings.
#pragma once

#include "ir/graph.h"

namespace eaves::ops {

extern const Primitive kReshape, kTranspose, kBroadcast, kSlice, kConcat, kPad, kGather;

Value* reshape(Graph& graph, Value* input, Shape shape);
/// Result axis i is input axis `permutation[i]`.
Value* transpose(Graph& graph, Value* input, Dims permutation);
Value* broadcast(Graph& graph, Value* input, Shape shape);
/// Along each axis, `sizes` elements from `starts`, `steps` apart. Steps may be negative.
Value* slice(Graph& graph, Value* input, Shape starts, Dims steps, Shape sizes);
Value* concat(Graph& graph, std::vector<Value*> inputs, int64_t axis);

enum class PadMode { Constant, Reflect, Edge, Wrap };

/// Negative amounts crop. `fill` is a scalar for PadMode::Constant, and null otherwise.
Value* pad(Graph& graph, Value* input, Shape before, Shape after, PadMode mode, Value* fill);

/// NumPy's `take`. Negative indices count from the end; one out of range fails the run.
Value* gather(Graph& graph, Value* input, Value* indices, int64_t axis);

const Dims& permutation_of(const Node& transpose);

struct Slicing {
  Shape starts;
  Dims steps;
  Shape sizes;

  static Slicing of(const Node& slice);
};

struct Padding {
  Shape before;
  Shape after;
  PadMode mode = PadMode::Constant;

  static Padding of(const Node& pad);
};

/// Of a concat, gather, arg_reduce or softmax.
int64_t axis_of(const Node& node);

}  // namespace eaves::ops
