#include "passes/passes.h"

#include <gmock/gmock.h>

#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/evaluator.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "support/graphs.h"

namespace eaves {
namespace {

using ops::PadMode;
using ops::Pooling;

const Expr kBatch = Expr::symbol("N");
const Dims kToChannelsFirst{0, 3, 1, 2};
const Dims kToChannelsLast{0, 2, 3, 1};

Graph expect_same_meaning(const Graph& plain) {
  Graph optimised = plain.clone();
  optimize(optimised);
  const Bindings sizes{{"N", 3}};
  const Tensors inputs = random_inputs(plain, sizes);
  EXPECT_TRUE(are_close(ops::evaluate(optimised, inputs, sizes), ops::evaluate(plain, inputs, sizes)))
      << to_string(plain) << "became\n"
      << to_string(optimised);
  return optimised;
}

class Passes : public testing::Test {
 protected:
  /// The outline of what computes `value` after the passes, which must keep its meaning.
  std::string optimised(Value* value) {
    if (g.outputs().empty()) g.output(value);
    g.set_output(0, value);
    Graph plain = g.clone();
    plain.tidy();
    return outline(expect_same_meaning(plain));
  }

  Value* padded(Value* value, const Shape& amounts, double fill = 0) {
    return ops::pad(g, value, amounts, amounts, PadMode::Constant, g.add_constant(floats({}, {fill})));
  }

  Sketch g;
  Value* x = g.input({kBatch, 6, 5, 5});
};

TEST_F(Passes, DropDeadCodeAndFoldConstants) {
  g.conv(x, 2);
  Value* offset = g.relu(ops::transpose(g, g.weights({5, 5}), {1, 0}));
  EXPECT_EQ(optimised(g.add(x, offset)), "elementwise");
}

TEST_F(Passes, LeaveAHugeBroadcastUnfolded) {
  EXPECT_EQ(optimised(ops::broadcast(g, g.weights({300}), {300, 300})), "broadcast");
}

TEST_F(Passes, FoldATableOfRelativePositionsAlthoughItGrows) {
  Value* hidden = g.relu(ops::matmul(g, g.weights({225, 2}), g.weights({2, 512})));
  Value* table = ops::matmul(g, hidden, g.weights({512, 24}));
  Value* biases = ops::gather(g, table, g.add_constant(integers({4096}, Dims(4096, 7))), 0);
  EXPECT_EQ(optimised(g.add(g.input({4096, 24}), biases)), "elementwise");
}

TEST_F(Passes, LeaveAnIndexOutOfRangeToTheRun) {
  g.output(ops::gather(g, g.weights({3}), g.add_constant(integers({1}, {7})), 0));
  optimize(g);
  EXPECT_EQ(outline(g), "gather");
}

TEST_F(Passes, FoldArithmeticOnSizes) {
  Value* shape = ops::sizes(g, DType::Int64, {4}, x->shape());
  EXPECT_EQ(optimised(ops::reduce(g, g.add(shape, shape), ops::Reduction::Product, {0})), "sizes");
}

TEST_F(Passes, MergeCommonSubexpressions) {
  EXPECT_EQ(optimised(g.multiply(g.relu(x), g.relu(x))), "elementwise elementwise");
  EXPECT_EQ(optimised(g.multiply(g.conv(x, 2), g.conv(x, 2))), "conv conv elementwise");
}

TEST_F(Passes, DropWhatChangesNothing) {
  Value* flat = ops::reshape(g, ops::copy(g, padded(x, Shape(4))), {kBatch, 150});
  Value* whole = ops::slice(g, ops::reshape(g, flat, x->shape()), Shape(4), Dims(4, 1), x->shape());
  EXPECT_EQ(optimised(g.relu(ops::concat(g, {whole}, 1))), "elementwise");
  EXPECT_EQ(optimised(ops::concat(g, {x, ops::concat(g, {x, x}, 1)}, 1)), "concat");
}

TEST_F(Passes, FoldBatchNormIntoWeights) {
  const auto normalised = [&](Value* value, const Dims& shape) {
    const auto norm = [](Expr a, Expr mean, Expr scale, Expr shift) { return (a - mean) * scale + shift; };
    return ops::map(g, norm, value, g.weights(shape), g.weights(shape), g.weights(shape));
  };
  EXPECT_EQ(optimised(normalised(g.conv(x, 4), {4, 1, 1})), "conv");
  EXPECT_EQ(optimised(g.multiply(normalised(g.conv(x, 12, square(3), 6), {12, 1, 1}), g.weights({}))), "conv");
  EXPECT_EQ(
      optimised(normalised(ops::conv_transpose(g, x, g.weights({6, 2, 2, 2}), nullptr, square(2, 2), 2), {4, 1, 1})),
      "conv_transpose");
  EXPECT_EQ(optimised(normalised(ops::matmul(g, x, g.weights({5, 3})), {3})), "matmul");
  EXPECT_EQ(optimised(normalised(ops::matmul(g, x, g.weights({3, 5}), nullptr, true), {3})), "matmul");
}

TEST_F(Passes, KeepScalesThatWeightsCannotTake) {
  EXPECT_EQ(optimised(g.multiply(g.conv(x, 5), g.weights({5}))), "conv elementwise");
  Value* shared = g.conv(x, 4);
  EXPECT_EQ(optimised(g.add(shared, g.multiply(shared, g.weights({4, 1, 1})))), "conv elementwise elementwise");
  EXPECT_EQ(optimised(g.multiply(g.conv(x, 4), g.add_constant(floats({}, {INFINITY})))), "conv elementwise");
}

TEST_F(Passes, FoldPaddingWhereThatIsExact) {
  const Shape margin{0, 0, 1, 2};
  EXPECT_EQ(optimised(g.conv(padded(x, margin), 2)), "conv");
  EXPECT_EQ(optimised(ops::pool(g, padded(x, margin), square(3, 2, 1), {Pooling::Kind::Average})), "pool");
  EXPECT_EQ(optimised(ops::pool(g, padded(x, margin, -INFINITY), square(3), {Pooling::Kind::Max})), "pool");
  EXPECT_EQ(optimised(ops::pool(g, padded(g.relu(x), margin), square(3), {Pooling::Kind::Max})), "elementwise pool");

  EXPECT_EQ(optimised(g.conv(padded(x, margin, 1), 2)), "pad conv");
  EXPECT_EQ(optimised(g.conv(padded(x, {0, 1, 1, 1}), 2)), "pad conv");
  EXPECT_EQ(optimised(g.conv(ops::pad(g, x, margin, margin, PadMode::Reflect, nullptr), 2)), "pad conv");
  EXPECT_EQ(optimised(ops::pool(g, padded(x, margin), square(3), {Pooling::Kind::Max})), "pad pool");
  EXPECT_EQ(optimised(ops::pool(g, padded(g.relu(x), margin), square(2), {Pooling::Kind::Max})),
            "elementwise pad pool");
}

TEST_F(Passes, CancelTheTransposesOfAChannelsLastNetwork) {
  const auto layer = [&](Value* value) {
    Value* sums = g.conv(ops::transpose(g, padded(value, {0, 1, 1, 0}), kToChannelsFirst), 5, square(3));
    return g.relu(g.add(ops::transpose(g, sums, kToChannelsLast), g.weights({5})));
  };
  Value* first = layer(x);
  Value* joined = ops::concat(g, {first, g.add(first, layer(first))}, 3);
  EXPECT_EQ(optimised(ops::reduce(g, layer(joined), ops::Reduction::Mean, {1, 2})),
            "transpose conv elementwise conv elementwise elementwise concat conv elementwise reduce reshape");
}

TEST_F(Passes, LetMatMulReadATranspose) {
  EXPECT_EQ(optimised(ops::matmul(g, x, ops::transpose(g, x, {0, 1, 3, 2}))), "matmul");
}

TEST_F(Passes, ReduceAGlobalPool) {
  EXPECT_EQ(optimised(ops::pool(g, x, square(5), {Pooling::Kind::Average})), "reduce");
  EXPECT_EQ(optimised(ops::pool(g, x, square(4, 2), {Pooling::Kind::Average})), "pool");
}

TEST_F(Passes, HoistActivationsToTheirContraction) {
  const auto flattened = [&](Value* value) { return ops::reshape(g, value, {kBatch, 50}); };
  EXPECT_EQ(optimised(g.relu(flattened(g.conv(x, 2)))), "conv elementwise reshape");
  EXPECT_EQ(optimised(g.multiply(flattened(g.conv(x, 2)), g.weights({}))), "conv reshape");
}

TEST_F(Passes, HoistBiasesAndResidualsAboveAReshape) {
  Value* rows = ops::reshape(g, x, {kBatch * 30, 5});
  const auto product = [&] { return ops::reshape(g, ops::matmul(g, rows, g.weights({5, 5})), x->shape()); };
  EXPECT_EQ(optimised(g.add(g.add(product(), g.weights({5})), x)), "reshape matmul elementwise reshape");
  EXPECT_EQ(optimised(g.add(product(), g.weights({5, 1}))), "reshape matmul reshape elementwise");
}

TEST_F(Passes, SliceEvenlySpacedGathers) {
  const auto taken = [&](const Dims& shape, const Dims& indices) {
    return optimised(ops::gather(g, x, g.add_constant(integers(shape, indices)), 1));
  };
  EXPECT_EQ(taken({}, {-1}), "slice reshape");
  EXPECT_EQ(taken({3}, {5, 3, 1}), "slice");
  EXPECT_EQ(taken({3}, {0, 1, 3}), "gather");
  EXPECT_EQ(taken({3}, {-1, 0, 1}), "gather");
  EXPECT_EQ(taken({2}, {2, 2}), "gather");
}

TEST_F(Passes, FlattenPatches) {
  EXPECT_EQ(optimised(g.conv(g.input({kBatch, 3, 8, 12}), 5, square(4, 4))), "reshape transpose reshape conv");
  EXPECT_EQ(optimised(g.conv(g.input({2, 3, 9, kBatch + 11}), 5, square(4, 4))),
            "slice reshape transpose reshape conv");
  EXPECT_EQ(optimised(g.conv(g.input({kBatch, 3, 8, 12}), 5, square(4, 2))), "conv");
}

TEST_F(Passes, MergeAThinConvolutionWithAPointwiseOne) {
  Value* image = g.input({kBatch, 3, 9, 9});
  EXPECT_EQ(optimised(g.conv(g.conv(image, 12, square(5, 2, 2), 3), 7, square(1))), "conv");
  EXPECT_EQ(optimised(g.conv(g.conv(image, 4), 7, square(1))), "conv");
  EXPECT_EQ(optimised(g.conv(g.conv(image, 4), 7, square(1, 1, 1))), "conv conv");
  EXPECT_EQ(optimised(g.conv(g.conv(x, 4), 7, square(1))), "conv conv");
}

/// The filter that is left of a 3x3 one on a square image.
Dims trimmed_filter(const Expr& batch, int64_t side, int64_t stride, int64_t dilation, int64_t before, int64_t after) {
  Sketch g;
  const ops::Window window{{3, 3}, {stride, 1}, {dilation, 1}, {before, 1}, {after, 1}};
  g.output(g.conv(g.input({batch, 2, side, side}), 3, window));
  const Graph optimised = expect_same_meaning(g);
  return ops::Window::of(*optimised.outputs()[0].value->producer).size;
}

TEST_F(Passes, TrimTapsThatMeetOnlyPadding) {
  EXPECT_EQ(trimmed_filter(kBatch, 1, 1, 1, 1, 1), (Dims{1, 1}));
  EXPECT_EQ(trimmed_filter(kBatch, 4, 1, 4, 4, 4), (Dims{1, 3}));
  EXPECT_EQ(trimmed_filter(kBatch, 5, 1, 4, 4, 4), (Dims{3, 3}));
  EXPECT_EQ(trimmed_filter(kBatch, 2, 2, 1, 1, 1), (Dims{2, 3}));
  EXPECT_EQ(trimmed_filter(1, 1, 1, 1, 1, 1), (Dims{3, 3}));  // It would save too little.
}

TEST_F(Passes, KeepTheMeaningOfAnyTrimmedFilter) {
  for (const int64_t side : {1, 2, 3})
    for (const int64_t stride : {1, 2, 3})
      for (const int64_t dilation : {1, 2, 3})
        for (const int64_t before : {0, 1, 3, 7})
          for (const int64_t after : {0, 2, 3, 7})
            if (before + side + after > 2 * dilation) trimmed_filter(kBatch, side, stride, dilation, before, after);
}

TEST_F(Passes, NarrowBeforeBlendingPixels) {
  const auto pooled = [&](ops::Pooling::Kind kind, int64_t stride) {
    return ops::pool(g, x, square(3, stride, 1), {kind});
  };
  EXPECT_EQ(optimised(g.conv(pooled(ops::Pooling::Kind::Average, 1), 4, square(1))), "conv pool elementwise");
  EXPECT_EQ(optimised(g.conv(pooled(ops::Pooling::Kind::Average, 1), 9, square(1))), "pool conv");
  EXPECT_EQ(optimised(g.conv(pooled(ops::Pooling::Kind::Average, 2), 4, square(1))), "pool conv");
  EXPECT_EQ(optimised(g.conv(pooled(ops::Pooling::Kind::Max, 1), 4, square(1))), "pool conv");

  const Expr same = Expr::argument(0, DType::Int64), half = cast(DType::Float32, same) * 0.5;
  Value* enlarged = ops::resize(g, x, {ops::Resizing::Filter::Linear, {kBatch, 6, 10, 10}, {same, same, half, half}});
  EXPECT_EQ(optimised(g.conv(enlarged, 4, square(1))), "conv resize elementwise");
}

TEST_F(Passes, SplitTransposedConvolutionsIntoPhases) {
  const auto upsampled = [&](const ops::Window& window) {
    Value* weights = g.weights({6, 2, window.size[0], window.size[1]});
    return g.relu(ops::conv_transpose(g, x, weights, g.weights({2}), window, 1));
  };
  EXPECT_EQ(optimised(upsampled(square(2, 2))), "conv elementwise reshape transpose reshape");
  EXPECT_EQ(optimised(upsampled(square(4, 2, 1))), "conv elementwise reshape transpose reshape slice");
  EXPECT_EQ(optimised(upsampled(square(3, 1, 1))), "conv elementwise");
}

TEST(SplitPhases, HoldsForAnyGeometry) {
  for (int64_t size = 1; size <= 5; ++size) {
    for (int64_t stride = 1; stride <= 4; ++stride) {
      for (int64_t before = -2; before <= 4; ++before) {
        for (int64_t after = -3; after <= 2; ++after) {
          Sketch g;
          Value* x = g.input({1, 2, Expr::symbol("N", {1, 9}) + 4});
          g.output(ops::conv_transpose(g, x, g.weights({2, 3, size}), g.weights({3}),
                                       {{size}, {stride}, {1}, {before}, {after}}, 1));
          ASSERT_THAT(outline(expect_same_meaning(g)), testing::Not(testing::HasSubstr("conv_transpose")));
        }
      }
    }
  }
}

class ControlFlow : public Passes {
 protected:
  Value* chosen(Value* condition) {
    Sketch yes, no;
    yes.output(yes.relu(yes.input(x->shape())));
    no.output(ops::softmax(no, no.input(x->shape()), 1));
    return ops::if_else(g, condition, {x}, std::move(yes), std::move(no))->output();
  }

  Value* repeated(int64_t trips) {
    Sketch body;
    body.input({}, DType::Int64);
    Value* state = body.input(x->shape());
    body.output(flag(body, true));
    body.output(ops::conv(body, state, body.input({6, 6, 1, 1}), nullptr, square(1), 1));
    return ops::loop(g, g.add_constant(integers({}, {trips})), flag(g, true), {x}, {g.weights({6, 6, 1, 1}, 0.6)},
                     std::move(body))
        ->output();
  }

  static Value* flag(Graph& graph, bool value) { return ops::sizes(graph, DType::Bool, {}, {Expr::boolean(value)}); }
};

TEST_F(ControlFlow, KnownConditionsDisappear) {
  EXPECT_EQ(optimised(chosen(flag(g, true))), "elementwise");
  EXPECT_EQ(optimised(chosen(flag(g, false))), "softmax");
  EXPECT_EQ(optimised(chosen(g.input({}, DType::Bool))), "if");
}

TEST_F(ControlFlow, ShortLoopsUnroll) {
  EXPECT_EQ(optimised(repeated(0)), "");
  EXPECT_EQ(optimised(repeated(3)), "conv conv conv");
  EXPECT_EQ(optimised(repeated(20)), "loop");
}

TEST_F(ControlFlow, WeightsMoveIntoTheLoopsThatStay) {
  g.output(repeated(20));
  optimize(g);
  EXPECT_TRUE(g.nodes().back()->regions[0].nodes().back()->inputs[1]->constant);
}

TEST_F(Passes, RememberSourceNodes) {
  const auto from = [&](const char* name) { g.set_origin({std::make_shared<SourceNode>(SourceNode{name, "Op"})}); };
  from("pad");
  Value* wide = padded(x, {0, 0, 1, 1});
  from("conv");
  Value* sums = g.conv(wide, 4);
  from("scale");
  g.output(g.multiply(sums, g.weights({4, 1, 1})));
  optimize(g);
  EXPECT_EQ(describe(*g.nodes().at(0)), "nodes 'pad' (Op), 'conv' (Op), 'scale' (Op)");
}

TEST(RandomGraphs, KeepTheirMeaning) {
  for (uint64_t seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = random_graph(seed);
    Graph settled = expect_same_meaning(seed % 2 == 0 ? graph.clone() : graph.clone({{"N", 1}}));
    const std::string listing = to_string(settled);
    optimize(settled);
    EXPECT_EQ(to_string(settled), listing);
  }
}

}  // namespace
}  // namespace eaves
