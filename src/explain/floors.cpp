#include "explain/floors.h"

#include <algorithm>

namespace eaves::explain {

double peak_flops_per_s(const Limits& limits, Precision precision) {
  const double on_tensor_cores = precision == Precision::Fp16   ? limits.fp16_flops_per_s
                                 : precision == Precision::Tf32 ? limits.tf32_flops_per_s
                                 : precision == Precision::Bf16 ? limits.bf16_flops_per_s
                                 : precision == Precision::Int8 ? limits.int8_flops_per_s
                                 : precision == Precision::Fp8  ? limits.fp8_flops_per_s
                                                                : 0;
  return std::max(on_tensor_cores, limits.fp32_flops_per_s);
}

Floor floor_of(const Work& work, const Limits& limits) {
  const double products_us = 1e6 * work.product_flops / peak_flops_per_s(limits, work.precision);
  const double others_us = 1e6 * work.other_flops / limits.fp32_flops_per_s;
  Floor floor{.arithmetic_us = std::max(products_us, others_us), .memory = limits.memories.front().name};
  double held = 0;
  for (const Limits::Memory& memory : limits.memories) {
    const double us_per_byte = 1e6 / memory.bytes_per_s;
    if (const double us = (work.activation_bytes + work.weight_bytes - held) * us_per_byte; us > floor.memory_us) {
      floor.memory_us = us;
      floor.memory = memory.name;
    }
    if (work.rival_weight_bytes > held)
      floor.refetch_us =
          std::max(floor.refetch_us, work.weight_bytes * (1 - held / work.rival_weight_bytes) * us_per_byte);
    held += memory.bytes;
  }
  return floor;
}

Bound bound_of(const ExplainedStep& step, double refetch_us, const Limits& limits) {
  // A kernel cannot be much shorter than this: it is launched, waits for its first loads, and drains its stores.
  constexpr double kLaunchesInShortStep = 3;
  // Good kernels reach this share of a limit wherever they have enough work.
  constexpr double kNearLimit = 1.0 / 3;

  const Bound nearest = step.arithmetic_us > std::max(step.memory_us, refetch_us) ? Bound::Arithmetic : Bound::Memory;
  if (std::max(step.floor_us, refetch_us) >= kNearLimit * step.time_us) return nearest;
  const double short_us = kLaunchesInShortStep * limits.launch_us * static_cast<double>(step.runs.size());
  if (step.time_us <= short_us) return Bound::Launches;
  const bool leaves_processors_idle = step.tasks > 0 && 4 * step.tasks < 3 * limits.processors;
  // Without a count of tasks the step is a processor's, which has no latency to hide.
  if (leaves_processors_idle || (step.tasks > 0 && step.floor_us < short_us)) return Bound::Parallelism;
  return nearest;
}

double floor_us_of(const std::vector<ExplainedStep>& steps, const Limits& limits) {
  double sum_us = 0;
  double longest_us = 0;
  std::vector<double> ends_us;
  for (const ExplainedStep& step : steps) {
    double start_us = 0;
    for (const size_t earlier : step.after) start_us = std::max(start_us, ends_us[earlier]);
    const double launches_us = step.tasks > 0 ? limits.launch_us * static_cast<double>(step.runs.size()) : 0;
    ends_us.push_back(start_us + std::max(step.floor_us, launches_us));
    longest_us = std::max(longest_us, ends_us.back());
    sum_us += step.floor_us;
  }
  return std::max(sum_us, longest_us);
}

}  // namespace eaves::explain
