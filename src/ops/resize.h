#pragma once

#include "ir/graph.h"

namespace eaves::ops {

extern const Primitive kResize;

struct Resizing {
  enum class Filter { Nearest, Linear, Cubic };

  Filter filter = Filter::Nearest;
  Shape shape;  ///< Of the result.
  /// For each axis, where a result's index (Argument 0, an Int64) lies in the input. An Int64 expression picks that
  /// element, clamped to the input: Argument 0 itself leaves an axis alone, and Nearest has only these. A Float32
  /// expression is a coordinate to interpolate at. So each format keeps its own coordinate and rounding rules.
  std::vector<Expr> coordinates;
  double cubic_coefficient = -0.75;
  /// Whether taps outside the input are dropped and the rest reweighted, instead of repeating the edge.
  bool exclude_outside = false;

  static Resizing of(const Node& resize);
};

Value* resize(Graph& graph, Value* input, const Resizing& resizing);

}  // namespace eaves::ops
