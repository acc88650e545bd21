#pragma once

#include <gmock/gmock.h>

#include "backends/reference/reference.h"
#include "base/text.h"
#include "builder/builder.h"
#include "builder/fake_backend.h"
#include "ops/evaluator.h"
#include "support/plans.h"

namespace eaves {

inline constexpr double kHalfTolerance = 1e-2;

/// A graph, and its plans for the fake back end.
class Builder : public testing::Test {
 protected:
  Plan build(const Graph& graph) { return build_plan(graph, backends, options, reporter); }

  /// Plans the graph with these outputs, and expects the plan to compute what the graph does.
  Plan plan_for(std::initializer_list<Value*> outputs) {
    for (Value* value : outputs) g.output(value);
    g.tidy();
    Plan plan = build(g);
    EXPECT_TRUE(computes(plan, g));
    return plan;
  }

  Tensors run(const Plan& plan, const Tensors& inputs, const Bindings& sizes) {
    return run_plan(plan, {backends[0]->device(), backends[1]->device()}, inputs, sizes);
  }

  testing::AssertionResult computes(const Plan& plan, const Graph& graph, const Bindings& sizes = {}) {
    const Tensors inputs = random_inputs(graph, sizes);
    const double tolerance = options.precision == Precision::Fp16 ? kHalfTolerance : 1e-5;
    return are_close(run(plan, inputs, sizes), ops::evaluate(graph, inputs, sizes), tolerance);
  }

  /// What each step computes, with commas between.
  static std::string steps_of(const Plan& plan) {
    return join(plan.steps, ", ", [](const Step& step) { return step.graph ? outline(*step.graph) : step.tactic; });
  }

  /// The bits of each step's first output.
  static std::string widths_of(const Plan& plan) {
    return join(plan.steps, " ", [](const Step& step) { return text("{}", bit_width(step.outputs[0].dtype)); });
  }

  static Multiply multiply_of(const Step& step) { return Multiply(step.parameters.get<int64_t>("multiply")); }

  Sketch g;
  Value* x = g.input({1, 8, 6, 6});
  std::shared_ptr<FakeBackend> fake = std::make_shared<FakeBackend>();
  std::vector<std::shared_ptr<Backend>> backends{fake, reference_backend()};
  PlanOptions options;
  std::vector<std::string> messages;
  Reporter reporter{[this](LogLevel level, std::string_view message) {
    if (level != LogLevel::Debug) messages.emplace_back(message);
  }};
};

}  // namespace eaves
