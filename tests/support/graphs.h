// Building small graphs, and comparing what they compute.
#pragma once

#include <gtest/gtest.h>

#include "ir/graph.h"
#include "ops/window.h"

namespace eaves {

using Tensors = std::vector<Tensor>;

Tensor floats(Dims shape, const std::vector<double>& values);
Tensor integers(Dims shape, const Dims& values);
/// Floats within `scale` of 0, or else the integers 0 and 1.
Tensor random_tensor(DType dtype, const Dims& shape, uint64_t seed, double scale = 1);
Tensors random_inputs(const Graph& graph, const Bindings& sizes = {});

/// Whether types agree, and each element is within `tolerance` times the largest expected one, or times 1.
testing::AssertionResult are_close(const Tensors& actual, const Tensors& expected, double tolerance = 1e-5);

/// A square window, padded alike on all sides.
ops::Window square(int64_t size, int64_t stride = 1, int64_t pad = 0);

/// A graph with shorthands, whose weights are random.
struct Sketch : Graph {
  Value* input(Shape shape, DType dtype = DType::Float32);
  void output(Value* value);
  Value* weights(const Dims& shape, double scale = 1);

  /// Has a bias, and keeps activations near 1.
  Value* conv(Value* x, int64_t channels, const ops::Window& window = square(3, 1, 1), int64_t groups = 1);
  Value* relu(Value* x);
  Value* add(Value* a, Value* b);
  Value* multiply(Value* a, Value* b);

  /// Copies the nodes of a graph with one input, and returns what its outputs have become.
  std::vector<Value*> append(const Graph& other, Value* input);

  uint64_t seed = 0;
};

/// The names of a graph's primitives in order, with spaces between.
std::string outline(const Graph& graph);

/// A network of convolutions, pools, arithmetic and movement, with the batch size "N". Its sizes grow with `scale`.
Graph random_graph(uint64_t seed, int64_t scale = 1);

}  // namespace eaves
