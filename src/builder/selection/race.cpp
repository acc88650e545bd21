#include "builder/selection/race.h"

#include <algorithm>

#include "builder/trials/dry_run.h"
#include "eaves/error.h"

namespace eaves::builder {

double total_us(const Plan& plan) {
  double total = 0;
  for (const Step& step : plan.steps) total += step.time_us;
  return total;
}

bool outruns(const Plan& rival, const Plan& plan, Laboratory& laboratory, const DiskCache& disk, const Backend& backend,
             const Bindings& sizes) {
  const auto is_kernel = [](const Step& step) { return step.kind == Step::Kind::Compute && step.device == 0; };
  if (!backend.device()->is_host() && std::ranges::all_of(plan.steps, is_kernel) &&
      std::ranges::all_of(rival.steps, is_kernel)) {
    const Turn turn = disk.take_turn();
    try {
      const DryRun holder(plan, laboratory.bench_of(backend), sizes);
      const DryRun challenger(rival, laboratory.bench_of(backend), sizes);
      return holder.is_beaten_by(challenger.current(), challenger);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Resource) throw;  // The engine itself needs less memory than a race.
    }
  }
  return total_us(rival) < total_us(plan);
}

}  // namespace eaves::builder
