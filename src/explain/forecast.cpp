#include "explain/forecast.h"

#include <algorithm>

namespace eaves::explain {
namespace {

/// The part of a step's time that no amount of work changes, in launches.
constexpr double kFixedLaunches = 1.75;
/// The share of its floor that the rest of a step's time reaches, given enough work. Both are fitted to the benchmark
/// networks on an H100, which bench/explain_check.py tries.
constexpr double kUsualEfficiency = 0.48;

/// A step that overlaps others has only its share of that too.
double fixed_us_of(const ExplainedStep& step, const Limits& limits) {
  double fixed_us = 0;
  double running_us = 0;
  for (const ExplainedStep::Run& run : step.runs) {
    fixed_us += kFixedLaunches * limits.launch_us;
    running_us += run.end_us - run.start_us;
  }
  return std::min(fixed_us, step.time_us * (running_us > fixed_us ? fixed_us / running_us : 1));
}

/// What a step's runs would take for other work, if they had enough of it.
double usual_us(const ExplainedStep& step, const Work& work, const Limits& limits) {
  const Floor floor = floor_of(work, limits);
  return std::max(floor.us() / kUsualEfficiency, floor.refetch_us) * static_cast<double>(step.runs.size());
}

}  // namespace

double saving_by_fp16_us(const Ledger& ledger, const Limits& limits) {
  double saving_us = 0;
  for (size_t i = 0; i < ledger.steps.size(); ++i) {
    const ExplainedStep& step = ledger.steps[i];
    const Entry& entry = ledger.entries[i];
    if (entry.kind != Entry::Kind::Kernel || step.phase != Phase::Network || step.precision >= Precision::Fp16)
      continue;
    const double busy_us = step.time_us - fixed_us_of(step, limits);
    const bool moves_to_tensor_cores =
        step.precision == Precision::Fp32 && step.arithmetic_us > step.memory_us && step.own_flops > 0;
    if (!moves_to_tensor_cores) {
      saving_us += busy_us / 2;
      continue;
    }
    Work narrow = entry.work;
    narrow.precision = Precision::Fp16;
    narrow.activation_bytes /= 2;
    narrow.weight_bytes /= 2;
    narrow.rival_weight_bytes /= 2;
    saving_us += std::max(busy_us - usual_us(step, narrow, limits), 0.0);
  }
  return saving_us;
}

double saving_by_batch_us(const Ledger& ledger, const Limits& limits, double factor) {
  double saving_us = 0;
  for (size_t i = 0; i < ledger.steps.size(); ++i) {
    const ExplainedStep& step = ledger.steps[i];
    // Exporters often loop over the batch before and after the network.
    if (ledger.entries[i].kind != Entry::Kind::Kernel || step.phase != Phase::Network) continue;
    Work more = ledger.entries[i].work;
    more.product_flops *= factor;
    more.other_flops *= factor;
    more.activation_bytes *= factor;
    const double fixed_us = fixed_us_of(step, limits);
    const double busy_us = step.time_us - fixed_us;
    const double at_usual_us = usual_us(step, more, limits);
    saving_us += step.time_us - (fixed_us + std::clamp(at_usual_us, busy_us, factor * busy_us)) / factor;
  }
  return saving_us;
}

}  // namespace eaves::explain
