// Each primitive's expression, its host loop and known values, against each other.
#include "base/elements.h"
#include "base/expect_error.h"
#include "ops/compose.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/evaluator.h"
#include "ops/host/interpreter.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/registry.h"
#include "ops/resize.h"
#include "support/graphs.h"

namespace eaves::ops {
namespace {

class Primitives : public testing::Test {
 protected:
  Value* given(Dims shape, const std::vector<double>& values) {
    return g.add_constant(floats(std::move(shape), values));
  }

  /// For a node whose operands are constants, in each form that its meaning has.
  static testing::AssertionResult gives(const Value* result, const Tensor& expected) {
    const Node& node = *result->producer;
    Tensors operands;
    for (const Value* input : node.inputs) operands.push_back(*input->constant);
    if (node.primitive->element != nullptr)
      if (auto verdict = are_close({interpret(node, operands, {})}, {expected}); !verdict)
        return verdict << " by its expression";
    return are_close(evaluate(node, operands), {expected});
  }

  Sketch g;
  Value* matrix = given({2, 3}, {1, 2, 3, 4, 5, 6});
  Value* image = given({1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  Value* row = given({3}, {1, 2, 3});
};

TEST_F(Primitives, Elementwise) {
  const auto formula = [](Expr a, Expr b) { return max(a * 2 - b, 3); };
  EXPECT_TRUE(gives(map(g, formula, matrix, row), floats({2, 3}, {3, 3, 3, 7, 8, 9})));
  const Expr position = Expr::argument(0, DType::Int64) * 10 + Expr::argument(1, DType::Int64);
  EXPECT_TRUE(gives(generate(g, {2, 2}, position), integers({2, 2}, {0, 1, 10, 11})));
  EXPECT_TRUE(gives(sizes(g, DType::Int64, {3}, {7, 8, 9}), integers({3}, {7, 8, 9})));
}

TEST_F(Primitives, Movement) {
  EXPECT_TRUE(gives(reshape(g, matrix, {3, 2}), floats({3, 2}, {1, 2, 3, 4, 5, 6})));
  EXPECT_TRUE(gives(transpose(g, matrix, {1, 0}), floats({3, 2}, {1, 4, 2, 5, 3, 6})));
  EXPECT_TRUE(gives(broadcast(g, row, {2, 3}), floats({2, 3}, {1, 2, 3, 1, 2, 3})));
  EXPECT_TRUE(gives(slice(g, matrix, {1, 2}, {1, -2}, {1, 2}), floats({1, 2}, {6, 4})));
  EXPECT_TRUE(gives(concat(g, {given({2, 1}, {8, 9}), given({2, 0}, {}), matrix}, 1),
                    floats({2, 4}, {8, 1, 2, 3, 9, 4, 5, 6})));
  EXPECT_TRUE(gives(gather(g, matrix, g.add_constant(integers({2}, {-1, 0})), 1), floats({2, 2}, {3, 1, 6, 4})));
}

TEST_F(Primitives, Pad) {
  EXPECT_TRUE(gives(pad(g, row, {2}, {-1}, PadMode::Constant, given({}, {9})), floats({4}, {9, 9, 1, 2})));
  EXPECT_TRUE(gives(pad(g, row, {3}, {1}, PadMode::Reflect, nullptr), floats({7}, {2, 3, 2, 1, 2, 3, 2})));
  EXPECT_TRUE(gives(pad(g, row, {2}, {1}, PadMode::Edge, nullptr), floats({6}, {1, 1, 1, 2, 3, 3})));
  EXPECT_TRUE(gives(pad(g, row, {2}, {1}, PadMode::Wrap, nullptr), floats({6}, {2, 3, 1, 2, 3, 1})));
}

TEST_F(Primitives, Reductions) {
  EXPECT_TRUE(gives(reduce(g, matrix, Reduction::Sum, {0}), floats({1, 3}, {5, 7, 9})));
  EXPECT_TRUE(gives(reduce(g, matrix, Reduction::Mean, {0, 1}), floats({1, 1}, {3.5})));
  EXPECT_TRUE(gives(reduce(g, matrix, Reduction::Product, {1}), floats({2, 1}, {6, 120})));
  EXPECT_TRUE(gives(reduce(g, given({3}, {1, NAN, 2}), Reduction::Max, {0}), floats({1}, {NAN})));
  EXPECT_TRUE(gives(reduce(g, given({0}, {}), Reduction::Min, {0}), floats({1}, {INFINITY})));

  Value* tie = given({4}, {0, 7, 7, 1});
  EXPECT_TRUE(gives(arg_reduce(g, tie, Reduction::Max, 0, false), integers({1}, {1})));
  EXPECT_TRUE(gives(arg_reduce(g, tie, Reduction::Max, 0, true), integers({1}, {2})));
}

TEST_F(Primitives, SoftmaxTakesLargeLogits) {
  Value* logits = given({3}, {1000, 1000, -INFINITY});
  EXPECT_TRUE(gives(softmax(g, logits, 0), floats({3}, {0.5, 0.5, 0})));
  EXPECT_TRUE(gives(softmax(g, logits, 0, true), floats({3}, {-std::log(2), -std::log(2), -INFINITY})));
}

TEST_F(Primitives, Contractions) {
  EXPECT_TRUE(gives(matmul(g, matrix, given({3, 1}, {1, 0, -2})), floats({2, 1}, {-5, -8})));
  EXPECT_TRUE(gives(matmul(g, matrix, matrix, given({2}, {100, 0}), true), floats({2, 2}, {114, 32, 132, 77})));

  Value* filter = given({1, 1, 2, 2}, {1, 10, 100, 1000});
  EXPECT_TRUE(gives(conv(g, image, filter, given({1}, {0.5}), square(2, 2, 1), 1),
                    floats({1, 1, 2, 2}, {1000.5, 3200.5, 7040.5, 9865.5})));
  EXPECT_TRUE(gives(conv(g, image, filter, nullptr, {{2, 2}, {1, 1}, {2, 2}, {0, 0}, {0, 0}}, 1),
                    floats({1, 1, 1, 1}, {9731})));
  EXPECT_TRUE(gives(conv_transpose(g, given({1, 1, 2}, {1, 2}), given({1, 1, 3}, {1, 10, 100}), nullptr,
                                   {{3}, {2}, {1}, {1}, {-1}}, 1),
                    floats({1, 1, 5}, {10, 102, 20, 200, 0})));
}

TEST_F(Primitives, Pool) {
  const Window window = square(2, 2, 1);
  EXPECT_TRUE(gives(pool(g, given({1, 1, 1, 1}, {-3}), window, {Pooling::Kind::Max}), floats({1, 1, 1, 1}, {-3})));
  EXPECT_TRUE(gives(pool(g, image, window, {Pooling::Kind::Average}), floats({1, 1, 2, 2}, {1, 2.5, 5.5, 7})));
  EXPECT_TRUE(gives(pool(g, image, window, {Pooling::Kind::Average, {1, 1}, {1, 1}}),
                    floats({1, 1, 2, 2}, {0.25, 1.25, 2.75, 7})));
}

TEST_F(Primitives, Resize) {
  const Expr at = Expr::argument(0, DType::Int64);
  const Expr half = cast(DType::Float32, at) * 0.5;
  EXPECT_TRUE(gives(resize(g, row, {Resizing::Filter::Nearest, {4}, {floor_div(at, 2)}}), floats({4}, {1, 1, 2, 2})));
  EXPECT_TRUE(gives(resize(g, row, {Resizing::Filter::Linear, {6}, {half}}), floats({6}, {1, 1.5, 2, 2.5, 3, 3})));
  // Halfway between two elements, the weights of the four taps are -3, 19, 19 and -3 in 32.
  EXPECT_TRUE(gives(resize(g, row, {Resizing::Filter::Cubic, {2}, {half}}), floats({2}, {1, 45.0 / 32})));
}

TEST_F(Primitives, Loop) {
  Sketch body;
  Value* trip = body.input({}, DType::Int64);
  Value* total = body.add(body.input({}, DType::Int64), trip);
  body.output(map(body, [](Expr sum) { return less(sum, 5); }, total));
  body.output(total);
  Value* trips = g.input({}, DType::Int64);
  Value* starts = sizes(g, DType::Bool, {}, {Expr::boolean(true)});
  g.output(loop(g, trips, starts, {g.add_constant(integers({}, {0}))}, {}, std::move(body))->output());
  for (const auto& [most, sum] : {std::pair{0, 0}, {3, 3}, {99, 6}})
    EXPECT_TRUE(are_close(evaluate(g, Tensors{integers({}, {most})}), {integers({}, {sum})}));
}

TEST_F(Primitives, RefuseOperandsThatDoNotFit) {
  EXPECT_ERROR(g.add(matrix, given({2}, {1, 2})), BadInput, "[2, 3] and [2] cannot be broadcast");
  EXPECT_ERROR(reshape(g, matrix, {4}), BadInput, "another number of elements");
  EXPECT_ERROR(transpose(g, matrix, {0, 0}), BadInput, "not a permutation");
  EXPECT_ERROR(slice(g, row, {2}, {1}, {2}), BadInput, "leaves axis 0");
  EXPECT_ERROR(matmul(g, matrix, matrix), BadInput, "cannot be multiplied");
  EXPECT_ERROR(g.conv(image, 1, square(4)), BadInput, "does not fit axis 2");
  EXPECT_EQ(outline(g), "");
}

TEST_F(Primitives, ReportFaultsAtRunTime) {
  g.output(gather(g, row, g.input({1}, DType::Int64), 0));
  EXPECT_ERROR(evaluate(g, Tensors{integers({1}, {3})}), BadInput, "range");

  Sketch free;
  free.output(reshape(free, free.input({Expr::symbol("N")}), {4}));
  EXPECT_ERROR(evaluate(free, Tensors{*row->constant}, {{"N", 3}}), BadInput, "reshape cannot take");
}

TEST(Registry, FindsEachPrimitiveByName) {
  for (const Primitive* primitive : all_primitives()) {
    EXPECT_EQ(find_primitive(primitive->name), primitive);
    EXPECT_TRUE(primitive->element || primitive->decompose || primitive->evaluate) << primitive->name;
  }
  EXPECT_EQ(find_primitive("unheard_of"), nullptr);
}

TEST(RandomGraphs, ExpressionsAgreeWithHostLoops) {
  const Bindings sizes{{"N", 2}};
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const Graph graph = random_graph(seed);
    for (const Node* node : graph.nodes()) {
      if (node->primitive->element == nullptr || node->primitive->evaluate == nullptr) continue;
      Tensors operands;
      for (const Value* input : node->inputs) {
        const auto first_use = std::ranges::find(node->inputs, input) - node->inputs.begin();
        operands.push_back(random_tensor(input->dtype(), evaluate(input->shape(), sizes), first_use));
      }
      ASSERT_TRUE(are_close({interpret(*node, operands, sizes)}, evaluate(*node, operands, sizes)))
          << node->primitive->name << to_string(node->attributes);
    }
  }
}

TEST_F(Primitives, ComposeIntoOneExpression) {
  Value* x = g.input({2, 3});
  Value* joined = concat(g, {pad(g, x, {0, 1}, {0, 0}, PadMode::Edge, nullptr), g.relu(x)}, 1);
  Value* y = reduce(g, reshape(g, transpose(g, joined, {1, 0}), {2, 7}), Reduction::Sum, {0});
  const Index index = index_variables("%i", y->shape());
  const Expr element = compose(*y, index, [&](const Value& value, const Index& at, const Expr& guard) {
    return &value == x ? std::optional(Expr::load(0, x->dtype(), at, guard)) : std::nullopt;
  });
  g.output(y);
  const Tensors inputs = random_inputs(g);
  EXPECT_TRUE(are_close({interpret(element, index, {1, 7}, inputs, {})}, evaluate(g, inputs)));
}

TEST_F(Primitives, KnownElementsFollowSizes) {
  const Expr n = Expr::symbol("N");
  Value* count = reduce(g, sizes(g, DType::Int64, {2}, {n, 4}), Reduction::Product, {0});
  EXPECT_EQ(known_elements(*count), std::vector{n * 4});
  EXPECT_EQ(known_elements(*g.input({1})), std::nullopt);
}

TEST(Graphs, EitherOfTwoFreeSizesMayBroadcast) {
  Sketch g;
  Value* a = g.input({Expr::symbol("A")});
  g.output(g.add(a, g.input({Expr::symbol("B")})));
  EXPECT_EQ(g.clone({{"A", 5}, {"B", 1}}).outputs()[0].value->shape(), Shape{5});
  EXPECT_EQ(g.clone({{"A", 1}, {"B", 5}}).outputs()[0].value->shape(), Shape{5});
  Value* sum = g.outputs()[0].value;
  EXPECT_EQ(g.add(a, sum)->shape(), sum->shape());
}

TEST_F(Primitives, CountsComeFromData) {
  const Expr count = read_count(g, g.input({}, DType::Int64), 3);
  g.output(slice(g, row, {0}, {1}, {count}));
  g.tidy();
  EXPECT_TRUE(are_close(evaluate(g, Tensors{integers({}, {2})}), {floats({2}, {1, 2})}));
  EXPECT_TRUE(are_close(evaluate(g, Tensors{integers({}, {0})}), {floats({0}, {})}));
  EXPECT_ERROR(evaluate(g, Tensors{integers({}, {4})}), BadInput, "not within 0 to 3");
}

TEST_F(Primitives, SizesFromDataBroadcastEitherWay) {
  const Shape read = read_integers(g, g.input({2}, DType::Int64));
  Value* one = given({}, {1});
  g.output(g.add(broadcast(g, one, {read[0]}), broadcast(g, one, {read[1]})));
  for (const Dims& lengths : {Dims{1, 2}, Dims{2, 1}})
    EXPECT_TRUE(are_close(evaluate(g, Tensors{integers({2}, lengths)}), {floats({2}, {2, 2})}));
}

TEST_F(Primitives, AFusedCheckHoldsWhereItsElementIsNotWanted) {
  const auto not_zero = [](const Expr& x) { return required(!equal(x, 0), x); };
  const Value* joined = concat(g, {g.input({2}), map(g, not_zero, g.input({3}))}, 0);
  const auto at_inputs = [](const Value& value, const Index& at, const Expr& guard) {
    return value.producer != nullptr ? std::nullopt : std::optional(Expr::load(0, value.dtype(), at, guard));
  };
  const Expr element = compose(*joined, {Expr::index("%i", 5)}, at_inputs);
  // A load whose guard is false gives 0, which must not fail the run.
  const Expr on_zeros =
      transform(element, [](const Expr& part) { return part.op() == Op::Load ? Expr::real(part.dtype(), 0) : part; });
  Expr holds = Expr::boolean(true);
  visit(on_zeros, [&](const Expr& part) {
    if (part.op() == Op::Require) holds = holds & part.operand(0);
  });
  EXPECT_TRUE(always(substitute(holds, {{"%i", 1}})));
  EXPECT_TRUE(always(!substitute(holds, {{"%i", 2}})));
}

TEST_F(Primitives, SizesFromDataStayInTheirBranch) {
  const auto branch = [] {
    Sketch region;
    region.output(generate(region, {read_count(region, region.input({}, DType::Int64))}, 0));
    return region;
  };
  EXPECT_ERROR(if_else(g, g.input({}, DType::Bool), {g.input({}, DType::Int64)}, branch(), branch()), Unsupported,
               "found within");
}

}  // namespace
}  // namespace eaves::ops
