#pragma once

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/reference/reference.h"
#include "base/parallel.h"
#include "base/text.h"
#include "builder/builder.h"
#include "ops/evaluator.h"
#include "support/plans.h"

namespace eaves {

/// A graph, and its plans for the instruction sets of this processor.
class CpuTest : public testing::Test {
 protected:
  Plan plan_for(const cpu::InstructionSet& set, const Graph& graph) const {
    const std::array backends{cpu::backend_for(cpu::open_device(set)), reference_backend()};
    return build_plan(graph, backends, options, Reporter());
  }

  static Tensors run(const Plan& plan, const Tensors& inputs, const Bindings& sizes = {}, int threads = 0) {
    const Devices devices{cpu::open_device(cpu::instruction_set_named(plan.devices[0].architecture)),
                          reference_device()};
    const ThreadLimit limit(threads);
    return run_plan(plan, devices, inputs, sizes);
  }

  /// Extensions for narrow numbers change nothing for floats.
  static std::vector<cpu::InstructionSet> sets_for_floats() {
    std::vector<cpu::InstructionSet> all = cpu::usable_instruction_sets();
    const auto repeats = std::ranges::unique(all, {}, [](const auto& set) { return set.kernels->multiply; });
    all.erase(repeats.begin(), repeats.end());
    return all;
  }

  virtual Tensors inputs_for(const Graph& graph, const Bindings& sizes) { return random_inputs(graph, sizes); }

  /// On each of `sets`: checks every candidate at every element, then the whole plan, and that threads change no
  /// bit. Returns the steps of the best set's plan, with commas between.
  std::string check(const Graph& graph, double tolerance = 2e-5) {
    SCOPED_TRACE(to_string(graph));
    Bindings sizes;
    for (const SizeSymbol& symbol : options.symbols) sizes[symbol.name] = symbol.max;
    const Tensors inputs = inputs_for(graph, sizes);
    const Tensors expected = ops::evaluate(graph, inputs, sizes);
    std::string steps;
    for (const cpu::InstructionSet& set : sets) {
      SCOPED_TRACE(set.name);
      const Plan plan = plan_for(set, graph);
      const Tensors alone = run(plan, inputs, sizes, 1);
      EXPECT_TRUE(are_close(alone, expected, tolerance));
      for (const int threads : {2, 7}) EXPECT_TRUE(are_close(run(plan, inputs, sizes, threads), alone, 0));
      if (steps.empty()) steps = join(plan.steps, ", ", [](const Step& step) { return step.candidate; });
    }
    return steps;
  }

  std::string check(Value* result, double tolerance = 2e-5) {
    g.output(result);
    g.tidy();
    return check(g, tolerance);
  }

  Expr free_size(const SizeSymbol& symbol) { return Expr::symbol(options.symbols.emplace_back(symbol).name); }

  Sketch g;
  std::vector<cpu::InstructionSet> sets = sets_for_floats();
  PlanOptions options{.precision = Precision::Fp32, .effort = 0, .check_every_candidate = true};
};

}  // namespace eaves
