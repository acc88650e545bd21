#include "cli/plan_report.h"

#include "cli/console.h"

namespace eaves::cli {

std::string describe(const PlanInfo& plan) {
  return text("{} {}, {} of weights, {} of activations", plan.launches, plan.launches == 1 ? "launch" : "launches",
              describe_bytes(plan.weight_bytes), describe_bytes(plan.activation_bytes));
}

void log_steps(const PlanInfo& plan) {
  std::vector<std::vector<std::string>> rows = {
      {"step", "device", "tactic", "candidate", "precision", "us", "TFLOP/s", "GB/s", "source nodes"}};
  double total_us = 0;
  for (const StepInfo& step : plan.steps) {
    const auto rate = [&](double amount) { return step.tuned_us > 0 ? text("{:.1f}", amount / step.tuned_us) : "-"; };
    rows.push_back({text("{}", rows.size() - 1), step.device, step.tactic, step.candidate,
                    std::string(to_string(step.precision)), text("{:.1f}", step.tuned_us), rate(step.flops / 1e6),
                    rate(step.bytes / 1e3), join(step.source_nodes, ", ")});
    total_us += step.tuned_us;
  }
  rows.push_back({"sum", "", "", "", "", text("{:.1f}", total_us)});
  write_line(stderr, format_table("><<<<>>><", rows));
}

}  // namespace eaves::cli
