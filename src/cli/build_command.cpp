#include <algorithm>

#include "base/fail.h"
#include "cli/calibration.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/plan_report.h"
#include "cli/sizes.h"
#include "cli/stopwatch.h"

namespace eaves::cli {
namespace {

/// An engine that was built with these would seem to prepare its inputs, and would not.
void refuse_idle_picture_flags(const Arguments& arguments, const std::vector<TensorInfo>& inputs) {
  if (arguments.build.pictures != PictureOptions() && arguments.calibration.data.empty() && !takes_frames(inputs))
    fail(ErrorKind::Usage,
         "--resize, --mean and --std are not part of an engine by themselves; give them to `eaves run` with the "
         "picture, or build them in with --input-format NAME=uint8:nhwc:rgb");
}

}  // namespace

void build_command(const Arguments& arguments) {
  const Stopwatch stopwatch;
  FileInfo file = inspect_source(arguments);
  // An engine that is tuned again loses nothing by being replaced.
  check_destination(arguments.destination, file.is_engine ? std::vector<std::string>() : std::vector{arguments.source});
  check_destination(arguments.destination, {arguments.calibration.data, arguments.calibration.scales});
  refuse_idle_picture_flags(arguments, file.inputs);
  if (!file.is_engine) check_profiles(arguments.build.profiles, file.inputs);

  const Engine engine =
      file.is_engine ? build_calibrated(arguments.build, arguments, file.inputs) : build_model(arguments, file.inputs);
  engine.save(arguments.destination);

  std::vector<std::vector<std::string>> rows;
  for (const TensorInfo& input : engine.inputs()) rows.push_back({"input", input.name + ": " + describe(input)});
  for (const TensorInfo& output : engine.outputs()) rows.push_back({"output", output.name + ": " + describe(output)});
  const size_t profiles = std::max<size_t>(engine.options().profiles.size(), 1);
  for (size_t profile = 0; profile < profiles; ++profile) {
    const PlanInfo plan = engine.plan(profile);
    if (arguments.verbose) log_steps(plan);
    rows.push_back({profiles == 1 ? "plan" : text("plan {}", profile),
                    describe(plan) + (plan.checked ? "" : " (neither timed nor checked)")});
  }
  print("Built {} for {}, precision {}, in {:.2f} s", arguments.destination, engine.device_name(),
        to_string(engine.options().precision), stopwatch.seconds());
  print("{}", format_table("<<", rows));
  if (const std::string budget = describe_budget(engine); !budget.empty()) print("\n{}", budget);
}

}  // namespace eaves::cli
