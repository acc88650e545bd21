#include "builder/stages/stages.h"
#include "base/elements.h"
#include "base/expect_error.h"
#include "builder/fixture.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "ops/selection.h"

namespace eaves {
namespace {

using testing::HasSubstr;

class Stages : public Builder {
 protected:
  /// Runs the graph stage by stage, as an engine does, and keeps the plans.
  testing::AssertionResult run_in_stages(const Tensor& request) {
    g.tidy();
    const std::vector<Stage> stages = split_into_stages(g);
    plans.resize(stages.size());
    const Tensors given{random_tensor(DType::Float32, {1, 8, 6, 6}, 1), request};
    std::map<std::string, Tensor> pool{{"in0", given[0]}, {"in1", request}};
    Bindings sizes;
    Tensors outputs;
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      if (plans[stage].empty() || !plans[stage].back().serves(sizes))
        plans[stage].push_back(plan_stage(stages, stage, sizes, backends, options, reporter));
      const Plan& plan = plans[stage].back().plan;
      Tensors inputs;
      for (const Plan::Port& port : plan.inputs) inputs.push_back(pool.at(port.name));
      outputs = run(plan, inputs, sizes);
      for (size_t i = 0; i < outputs.size(); ++i) pool[plan.outputs[i].name] = outputs[i];
      if (!stages[stage].sizes.empty()) stages[stage].bind(integers_of(outputs.back()), sizes);
    }
    outputs.resize(g.outputs().size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Dims shape = evaluate(g.outputs()[i].value->shape(), sizes);
      EXPECT_LE(element_count(shape), outputs[i].element_count());
      outputs[i] = Tensor::borrow(outputs[i].dtype(), shape, outputs[i].data()).clone();
    }
    return are_close(outputs, ops::evaluate(g, given));
  }

  /// The first rows of a matrix [48, 6]: as many as the request says, which is at most `bound`.
  Value* some_rows(int64_t bound) {
    const Expr count = ops::read_count(g, g.input({}, DType::Int64), bound);
    return ops::slice(g, ops::reshape(g, g.conv(x, 8), {48, 6}), {0, 0}, {1, 1}, {count, 6});
  }

  void expect_no_pause(std::initializer_list<int64_t> counts) {
    for (const int64_t count : counts) EXPECT_TRUE(run_in_stages(integers({}, {count}))) << count;
    ASSERT_EQ(plans.size(), 1);
    EXPECT_EQ(plans[0].size(), 1);
    EXPECT_THAT(messages, testing::Each(HasSubstr("has no kernel for")));
  }

  std::vector<std::vector<StagePlan>> plans;
};

TEST_F(Stages, ABoundedCountStaysOnTheDevice) {
  Value* rows = some_rows(9);
  const Expr count = rows->shape()[0];
  g.output(ops::matmul(g, rows, g.weights({6, 2})));
  g.output(ops::softmax(g, rows, 0));
  g.output(ops::reduce(g, rows, ops::Reduction::Mean, {0}));
  g.output(ops::matmul(g, rows, rows, nullptr, true));
  g.output(ops::transpose(g, ops::concat(g, {rows, g.weights({2, 6}), rows}, 0), {1, 0}));
  g.output(ops::slice(g, rows, {count - 1, 0}, {-1, 1}, {min(count, 2), 6}));
  g.output(ops::sizes(g, DType::Int64, {1}, {count * 2}));
  expect_no_pause({3, 0, 9, 1});
  EXPECT_THAT(steps_of(plans[0][0].plan), HasSubstr("matmul"));
  EXPECT_ERROR(run_in_stages(integers({}, {10})), BadInput, "not within 0 to 9");
}

TEST_F(Stages, ADetectorsTailNeedsNoPause) {
  Value* rows = some_rows(20);
  const Expr count = rows->shape()[0];
  const auto setting = [&](const Tensor& value) { return g.add_constant(value); };
  Value* boxes = ops::reshape(g, ops::slice(g, rows, {0, 0}, {1, 1}, {count, 4}), {1, count, 4});
  Value* scores = ops::reshape(g, ops::slice(g, rows, {0, 4}, {1, 1}, {count, 1}), {1, 1, count});
  Value* kept = ops::suppress_overlaps(g, boxes, scores, setting(integers({}, {7})), setting(floats({}, {0.1})),
                                       setting(floats({}, {NAN})));
  kept = ops::reshape(g, kept, {kept->shape()[2]});
  const ops::Selection found = ops::true_positions(g, ops::map(g, [](Expr box) { return less_equal(0, box); }, kept));
  const Expr survivors = ops::read_count(g, found.count, kept->shape()[0]);
  Value* chosen = ops::gather(g, rows, ops::slice(g, kept, {0}, {1}, {survivors}), 0);
  g.output(chosen);
  for (const bool largest : {false, true}) g.output(ops::top_k(g, chosen, 0, min(survivors, 3), largest));
  g.output(ops::cumulate(g, chosen, Op::Add, 0));
  expect_no_pause({20, 0, 2, 11});
}

TEST_F(Stages, ACountOnTheDeviceStillFailsTheRunWhereItMust) {
  Value* rows = some_rows(9);
  g.output(ops::gather(g, rows, g.add_constant(integers({1}, {2})), 0));
  g.output(ops::reshape(g, rows, {floor_div(rows->shape()[0], 2), 12}));
  expect_no_pause({4});
  EXPECT_ERROR(run_in_stages(integers({}, {2})), BadInput, "range");
  EXPECT_ERROR(run_in_stages(integers({}, {5})), BadInput, "(reshape) cannot take operands");
}

TEST_F(Stages, RandomGraphsTakeACountAsTheirBatch) {
  for (uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph body = random_graph(seed);
    g = Sketch();
    g.input({1, 8, 6, 6});
    const Expr count = ops::read_count(g, g.input({}, DType::Int64), 3);
    const Shape& shape = body.inputs()[0]->shape();
    Value* all =
        g.add(g.weights(evaluate(shape, {{"N", 3}})), ops::reduce(g, g.inputs()[0], ops::Reduction::Mean, {1, 2, 3}));
    Value* some = ops::slice(g, all, Shape(4), Dims(4, 1), substitute(shape, {{"N", count}}));
    for (Value* result : g.append(body.clone({{"N", count}}), some)) {
      g.output(ops::transpose(g, result, {1, 0, 2, 3}));
      g.output(ops::reduce(g, result, ops::Reduction::Sum, {0}));
    }
    plans.clear();
    expect_no_pause({2, 0, 3});
  }
}

TEST_F(Stages, WorkThatIsDearAtTheBoundWaitsForItsCount) {
  Value* rows = some_rows(48);
  g.output(ops::matmul(g, ops::matmul(g, rows, g.relu(g.weights({6, 400}))), g.weights({400, 400}, 0.05)));
  g.output(x);
  for (const int64_t count : {3, 0, 6}) EXPECT_TRUE(run_in_stages(integers({}, {count})));
  ASSERT_EQ(plans.size(), 2);
  EXPECT_THAT(steps_of(plans[0][0].plan), HasSubstr("conv"));
  ASSERT_EQ(plans[1].size(), 1);
  EXPECT_EQ(steps_of(plans[1][0].plan), "matmul, matmul, elementwise");
}

TEST_F(Stages, PlansGrowWithAnUnboundedCount) {
  g.output(ops::generate(g, {ops::read_count(g, g.input({}, DType::Int64))}, Expr::argument(0, DType::Int64)));
  for (const int64_t count : {5, 0, 256, 257, 1000}) EXPECT_TRUE(run_in_stages(integers({}, {count})));
  EXPECT_EQ(plans[1].size(), 2);
}

TEST_F(Stages, ACountIsPlannedExactlyIfItsRangeCannotBe) {
  g.output(ops::generate(g, {7 - ops::read_count(g, g.input({}, DType::Int64))}, 7));
  EXPECT_TRUE(run_in_stages(integers({}, {5})));
}

TEST_F(Stages, AShapeIsPlannedWhenFirstMet) {
  const Shape read = ops::read_integers(g, g.input({2}, DType::Int64));
  g.output(g.relu(ops::reshape(g, x, {read[0], select(less(read[1], 0), floor_div(288, read[0]), read[1])})));
  for (const Dims& shape : {Dims{2, 144}, Dims{2, 144}, Dims{9, -1}}) EXPECT_TRUE(run_in_stages(integers({2}, shape)));
  EXPECT_EQ(plans[1].size(), 2);
  EXPECT_ERROR(run_in_stages(integers({2}, {5, 5})), BadInput, "another number of elements");
}

TEST_F(Stages, FollowOneAnotherOnlyWhereSizesDo) {
  Value* request = g.input({}, DType::Int64);
  const Expr first = ops::read_count(g, request);
  Value* total = ops::reduce(g, ops::broadcast(g, request, {first}), ops::Reduction::Sum, {0});
  const Expr second = ops::read_count(g, total, first * 9);
  g.output(ops::generate(g, {second, ops::read_count(g, request)}, first));
  g.output(ops::generate(g, {2, ops::read_count(g, request, 5)}, 1));
  EXPECT_TRUE(run_in_stages(integers({}, {3})));
  EXPECT_EQ(plans.size(), 3);
}

}  // namespace
}  // namespace eaves
