// Small graphs with seeded weights, and their plans.
#pragma once

#include <random>

#include "backends/cuda/cuda_backend.h"
#include "base/elements.h"
#include "builder/builder.h"
#include "ops/elementwise.h"
#include "ops/indexed.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantization.h"
#include "ops/recurrence.h"
#include "ops/reduce.h"
#include "ops/window.h"

namespace eaves {

inline ops::Window square_window(int64_t size, int64_t stride = 1) {
  return {{size, size}, {stride, stride}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}};
}

struct Sketch {
  Graph graph;
  std::mt19937 random{1};
  std::vector<SizeSymbol> symbols;
  /// With Int8 or Float8E4M3FN, layers and ReLUs are those of a quantised model.
  std::optional<DType> codes;
  int zero_point = 0;  ///< Of activations.

  Value* input(Shape shape, DType dtype = DType::Float32) {
    return graph.add_input("input" + std::to_string(graph.inputs().size()), {dtype, std::move(shape)});
  }

  Expr free_size(const SizeSymbol& symbol) { return Expr::symbol(symbols.emplace_back(symbol).name); }

  Value* normal(const Dims& shape, double deviation) {
    Tensor tensor(DType::Float32, shape);
    std::normal_distribution<float> distribution(0, static_cast<float>(deviation));
    std::generate_n(tensor.mutable_data<float>(), tensor.element_count(), [&] { return distribution(random); });
    return graph.add_constant(tensor);
  }

  Value* number(DType dtype, double value) { return graph.add_constant(tensor_of_reals(dtype, {}, {&value, 1})); }

  static bool comes_of_codes(const Value* x) {
    const Node* node = x->producer;
    if (node == nullptr || node->is(ops::kDequantize)) return node != nullptr;
    const bool takes_maximum = node->is(ops::kPool) && ops::Pooling::of(*node).kind == ops::Pooling::Kind::Max;
    return (takes_maximum || node->has(Trait::Movement)) && comes_of_codes(node->inputs[0]);
  }

  /// Rounds to codes and back, if there are any.
  Value* quantised(Value* x, bool is_signed = true) {
    if (!codes || comes_of_codes(x)) return x;
    Value* scale = number(DType::Float32, is_signed ? 0.03 : 0.02);
    Value* zero = number(is_signed || is_float(*codes) ? *codes : DType::UInt8, zero_point);
    return ops::dequantize(graph, ops::quantize(graph, x, scale, zero), scale, zero);
  }

  /// Filters that count along one axis of `shape`. Quantised ones each have their own scale.
  Value* filters(const Dims& shape, size_t axis) {
    const double deviation = std::sqrt(static_cast<double>(shape[axis]) / static_cast<double>(element_count(shape)));
    if (!codes) return normal(shape, deviation);
    const auto draw = [&](DType dtype, const Dims& dims, double low, double high) {
      std::vector<double> values(element_count(dims));
      std::ranges::generate(values, [&] { return std::uniform_real_distribution(low, high)(random); });
      return graph.add_constant(tensor_of_reals(dtype, dims, values));
    };
    Dims by_filter(shape.size(), 1);
    by_filter[axis] = shape[axis];
    Value* scales = draw(DType::Float32, by_filter, deviation / 100, deviation / 60);
    return ops::dequantize(graph, draw(*codes, shape, -128.5, 127.5), scales, number(*codes, 0));
  }

  Value* conv(Value* x, int64_t channels, const ops::Window& window, int64_t groups = 1) {
    Dims shape{channels, x->shape()[1].value() / groups};
    shape.insert(shape.end(), window.size.begin(), window.size.end());
    return ops::conv(graph, quantised(x), filters(shape, 0), normal({channels}, 0.5), window, groups);
  }

  Value* dense(Value* x, int64_t channels, bool transposed = true) {
    const int64_t depth = x->shape().back().value();
    Value* weights = transposed ? filters({channels, depth}, 0) : filters({depth, channels}, 1);
    return ops::matmul(graph, quantised(x), weights, normal({channels}, 0.5), transposed);
  }

  Value* relu(Value* x) {
    return quantised(ops::map(graph, [](const Expr& a) { return max(a, 0); }, x), false);
  }

  Value* relu_of_sum(Value* x, Value* y) {
    return quantised(ops::map(graph, [](const Expr& a, const Expr& b) { return max(a + b, 0); }, x, y), false);
  }

  /// An input to add to `x`.
  Value* residual_for(const Value* x) {
    if (!codes) return input(x->shape());
    return ops::dequantize(graph, input(x->shape(), *codes), number(DType::Float32, 0.01), number(*codes, 0));
  }

  Value* layer_norm(Value* x, const Dims& axes) {
    const auto mean = [&](Value* of) { return ops::reduce(graph, of, ops::Reduction::Mean, axes); };
    Value* centred = ops::map(graph, std::minus(), x, mean(x));
    Value* variance = mean(ops::map(graph, [](const Expr& a) { return a * a; }, centred));
    const auto scaled = [](const Expr& a, const Expr& v, const Expr& gain) {
      return a / unary(Op::Sqrt, v + 1e-5) * gain;
    };
    return ops::map(graph, scaled, centred, variance, normal({x->shape().back().value()}, 1));
  }

  Value* rms_norm(Value* x) {
    Value* squares = ops::map(graph, [](const Expr& a) { return a * a; }, x);
    const auto scaled = [](const Expr& a, const Expr& mean) { return a / unary(Op::Sqrt, mean + 1e-5); };
    return ops::map(graph, scaled, x, ops::reduce(graph, squares, ops::Reduction::Mean, {x->rank() - 1}));
  }

  /// Rolls an image that has its channels last along both axes, and lists the pixels of each window, as Swin does.
  Value* shifted_windows(Value* x, int64_t side) {
    const Shape shape = x->shape();
    for (const int64_t axis : {1, 2}) {
      const auto part = [&](const Expr& start, const Expr& size) {
        return ops::slice(graph, x, ops::with_axis(Shape(4), axis, start), Dims(4, 1),
                          ops::with_axis(shape, axis, size));
      };
      x = ops::concat(graph, {part(side / 2, shape[axis] - side / 2), part(0, side / 2)}, axis);
    }
    const Expr down = floor_div(shape[1], side);
    const Expr across = floor_div(shape[2], side);
    x = ops::transpose(graph, ops::reshape(graph, x, {shape[0], down, side, across, side, shape[3]}),
                       {0, 1, 3, 2, 4, 5});
    return ops::reshape(graph, x, {shape[0] * down * across, side * side, shape[3]});
  }

  /// A mask may hide whole rows, whose weights are then replaced by zeros. It applies in another shape, as in Swin.
  Value* attention(const Shape& queries, const Expr& keys, int64_t width, bool is_masked) {
    const Shape scores_shape{queries[0], queries[1], queries[2], keys};
    Value* scores = ops::matmul(graph, input(queries), input({queries[0], 1, keys, queries[3]}), nullptr, true);
    scores = ops::map(graph, [](const Expr& a) { return a * 0.125; }, scores);
    if (is_masked) {
      const Shape paired{queries[0], floor_div(queries[1], 2), 2, queries[2], keys};
      const auto hide = [](const Expr& a, const Expr& key, const Expr& query) {
        return select(key & query, a, -HUGE_VAL);
      };
      scores = ops::map(graph, hide, ops::reshape(graph, scores, paired), input({2, 1, keys}, DType::Bool),
                        input({queries[2], 1}, DType::Bool));
      scores = ops::reshape(graph, scores, scores_shape);
    }
    Value* weights = ops::softmax(graph, scores, 3);
    if (is_masked) weights = ops::map(graph, [](const Expr& w) { return select(!equal(w, w), 0, w); }, weights);
    return ops::matmul(graph, weights, input({queries[0], queries[1], keys, width}));
  }

  Value* gated_recurrence(int64_t steps, const Expr& batch, int64_t units) {
    Value* states = input({2, batch, units});
    Value* weights = normal({2, units, units}, 1 / std::sqrt(units));
    return ops::recurrence(graph, steps, states, weights, {input({steps, batch, units}), normal({1, 1, units}, 1)},
                           [](const ops::Unit& unit) {
                             const Expr memory =
                                 unary(Op::Sigmoid, unit.sums[0] + unit.inputs[1]) * unit.states[1] + unit.inputs[0];
                             return std::vector{unary(Op::Tanh, unit.sums[1] + memory), memory};
                           });
  }

  Plan plan(Value* result, const std::shared_ptr<Backend>& backend, PlanOptions options) {
    graph.add_output("result", result);
    options.symbols = symbols;
    return build_plan(graph, {&backend, 1}, options, Reporter());
  }
};

}  // namespace eaves
