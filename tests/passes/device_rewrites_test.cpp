// The rewrites that suit one kind of device, and depend on the sizes that a plan is tuned for.
#include <gmock/gmock.h>

#include "ops/elementwise.h"
#include "ops/evaluator.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "passes/join_shortcuts.h"
#include "passes/separate_reductions.h"
#include "passes/share_long_lines.h"
#include "passes/split_long_reductions.h"
#include "support/graphs.h"

namespace eaves {
namespace {

const Expr kBatch = Expr::symbol("N");

/// A graph after a rewrite for a batch of 2, which must keep its meaning.
Graph rewritten(const Graph& plain, void (*rewrite)(Graph&, const Bindings&)) {
  const Bindings sizes{{"N", 2}};
  Graph result = plain.clone();
  rewrite(result, sizes);
  const Tensors inputs = random_inputs(plain, sizes);
  EXPECT_TRUE(are_close(ops::evaluate(result, inputs, sizes), ops::evaluate(plain, inputs, sizes), 1e-4));
  return result;
}

TEST(LongReductions, AreSplitAlongWholeAxesOrTheirFactors) {
  using enum ops::Reduction;
  const std::vector<std::tuple<Shape, Dims, ops::Reduction, int64_t>> cases = {{{kBatch, 2, 130, 127}, {2, 3}, Mean, 2},
                                                                               {{3, 2, 6000}, {0, 2}, Sum, 2},
                                                                               {{20000, 1, 1}, {0, 1}, Max, 2},
                                                                               {{1, 262144}, {1}, Min, 2},
                                                                               {{262147}, {0}, Sum, 1},
                                                                               {{2, 100, 100}, {1, 2}, Mean, 1}};
  for (const auto& [shape, axes, reduction, steps] : cases) {
    Sketch plain;
    plain.output(ops::reduce(plain, plain.input(shape), reduction, axes));
    const Graph split = rewritten(plain, split_long_reductions);
    EXPECT_EQ(std::ranges::count(split.nodes(), &ops::kReduce, &Node::primitive), steps) << to_string(split);
  }
}

TEST(LongReductions, CutTheFormulasBetweenThemToo) {
  Sketch plain;
  const auto mean = [&](Value* of) { return ops::reduce(plain, of, ops::Reduction::Mean, {1, 2}); };
  Value* x = plain.input({2, 5000, 4});
  Value* centred = plain.multiply(ops::map(plain, std::minus(), x, mean(x)), plain.weights({5000, 1}));
  plain.output(plain.multiply(centred, mean(plain.multiply(centred, plain.weights({4})))));
  Graph split = plain.clone();
  split_long_reductions(split, {});
  const Tensors inputs = random_inputs(plain);
  EXPECT_TRUE(are_close(ops::evaluate(split, inputs, {}), ops::evaluate(plain, inputs, {})));
  EXPECT_EQ(std::ranges::count(split.nodes(), &ops::kReduce, &Node::primitive), 4);
}

TEST(LongReductions, OfANormAreSplitOnlyWhereItsKernelWouldLeaveTheGpuIdle) {
  for (const auto& [channels, steps] : {std::pair(2, 2), {8, 1}}) {
    Sketch graph;
    Value* x = graph.input({1, channels, 128, 128});
    graph.output(graph.multiply(x, graph.relu(ops::reduce(graph, x, ops::Reduction::Mean, {2, 3}))));
    split_long_reductions(graph, {});
    EXPECT_EQ(std::ranges::count(graph.nodes(), &ops::kReduce, &Node::primitive), steps);
  }
}

TEST(LongLines, AreSearchedInTwoSteps) {
  for (const DType dtype : {DType::Float32, DType::Int8}) {
    for (const bool last : {false, true}) {
      Sketch plain;
      plain.output(ops::arg_reduce(plain, plain.input({2, kBatch * 300, 3}, dtype), ops::Reduction::Min, 1, last));
      plain.output(ops::arg_reduce(plain, plain.input({5, 100}, dtype), ops::Reduction::Max, 1, last));
      EXPECT_EQ(outline(rewritten(plain, share_long_lines)), "reduce indexed_reduce arg_reduce");
    }
  }
}

TEST(LongLines, AreAddedUpInPieces) {
  for (const auto& [shape, dtype] :
       {std::pair{Shape{1, kBatch * 17001}, DType::Float32}, std::pair{Shape{1, 32768, 2}, DType::Int32}}) {
    Sketch plain;
    plain.output(ops::cumulate(plain, plain.input(shape, dtype), Op::Add, 1));
    EXPECT_EQ(outline(rewritten(plain, share_long_lines)), "indexed cumulate indexed cumulate indexed");
  }
}

TEST(WholeReductions, KeepTheirOuterAxesForASecondStep) {
  using enum ops::Reduction;
  // The last entry has the axes of the first step.
  const std::vector<std::tuple<Shape, Dims, ops::Reduction, Dims>> cases = {
      {{1, 16, kBatch * 600}, {0, 1, 2}, Min, {2}}, {{kBatch, 3, 70, 60}, {1, 2, 3}, Mean, {3}},
      {{9, 50, 40}, {0, 1, 2}, Sum, {1, 2}},        {{1, 20000, 1}, {0, 1, 2}, Max, {1}},
      {{8, 60, 60}, {1, 2}, Sum, {1, 2}},           {{4, 50, 50}, {0, 1, 2}, Sum, {0, 1, 2}}};
  for (const auto& [shape, axes, reduction, first_axes] : cases) {
    Sketch plain;
    plain.output(ops::reduce(plain, plain.input(shape), reduction, axes));
    const Graph separated = rewritten(plain, separate_reductions);
    EXPECT_EQ(ops::axes_of(*separated.nodes().front()), first_axes) << to_string(separated);
  }
}

TEST(Shortcuts, JoinTheBlocksLastLayerWhereTheirSumIsLarge) {
  const Bindings small{{"N", 2}};
  for (const int64_t stride : {1, 2}) {
    Sketch plain;
    Value* x = plain.input({kBatch, 16, 9, 8});
    Value* branch = plain.conv(plain.relu(plain.conv(x, 8, square(3, stride, 1))), 32, square(1));
    plain.output(plain.relu(plain.add(branch, plain.conv(x, 32, square(1, stride)))));
    const Tensors inputs = random_inputs(plain, small);
    for (const auto& [batch, layers] : {std::pair(2, 3), {100'000, 2}}) {
      Graph joined = plain.clone();
      join_shortcuts(joined, {{"N", batch}});
      EXPECT_TRUE(are_close(ops::evaluate(joined, inputs, small), ops::evaluate(plain, inputs, small)));
      EXPECT_EQ(std::ranges::count(joined.nodes(), &ops::kConv, &Node::primitive), layers) << to_string(joined);
    }
  }
}

TEST(Shortcuts, JoinAtFreeSizes) {
  Sketch plain;
  const auto layer = [&] {
    return plain.conv(plain.input({1, 8, Expr::symbol("H", {1, 1 << 20}), 6}), 16, square(1, 2));
  };
  plain.output(plain.add(layer(), layer()));
  Graph joined = plain.clone();
  join_shortcuts(joined, {{"H", 1 << 20}});
  EXPECT_EQ(std::ranges::count(joined.nodes(), &ops::kConv, &Node::primitive), 1);
  for (const Bindings& sizes : {Bindings{{"H", 4}}, Bindings{{"H", 5}}}) {
    const Tensors inputs = random_inputs(plain, sizes);
    EXPECT_TRUE(are_close(ops::evaluate(joined, inputs, sizes), ops::evaluate(plain, inputs, sizes)));
  }
}

}  // namespace
}  // namespace eaves
