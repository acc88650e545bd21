#include "cli/source.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "cli/calibration.h"
#include "cli/sizes.h"

namespace eaves::cli {
namespace {

bool is_one_size(const Profile& profile) {
  return std::ranges::all_of(profile.dims, [](const auto& dim) { return is_fixed(dim.second); }) &&
         std::ranges::all_of(profile.shapes,
                             [](const auto& shape) { return std::ranges::all_of(shape.second, is_fixed); });
}

}  // namespace

FileInfo inspect_source(const Arguments& arguments) {
  const std::string& path = arguments.source;
  std::error_code ignored;
  require(!std::filesystem::is_fifo(path, ignored),
          "cannot read '{}': it is a pipe; save the model or engine to a file, and name that", path);
  return peek(path, arguments.build);
}

Source::Source(const Arguments& arguments) : arguments_(arguments), file_(inspect_source(arguments)) {
  if (!arguments.build.profiles.empty()) chosen_sizes_ = with_own_names(arguments.build.profiles[0], file_.inputs);
  if (is_engine() && !arguments.build_flags.empty())
    fail(ErrorKind::Usage, "{} is for building, and '{}' is an engine already; drop the flag, or give the model",
         arguments.build_flags[0], arguments.source);
  if (is_engine() && arguments.mixed == 0 && !is_one_size(chosen_sizes_))
    fail(ErrorKind::Usage, "with an engine, --shape and --dim pick the one size to run; give that, not MIN,OPT,MAX");
  if (!is_engine() && arguments.replan)
    fail(ErrorKind::Usage, "--replan is for engines, and '{}' is a model; drop the flag", arguments.source);
  check_profiles(arguments.build.profiles, file_.inputs);
}

Engine Source::open(NamedTensors& given) const {
  if (is_engine()) return load(arguments_.source, load_options());
  Engine engine = build_model(arguments_, inputs(), given);
  std::erase_if(given, [&](const auto& input) { return find_input(engine.inputs(), input.first) == nullptr; });
  return engine;
}

LoadOptions Source::load_options() const {
  return {static_cast<const CommonOptions&>(arguments_.build), arguments_.replan.value_or(Replan::Auto)};
}

Engine build_model(const Arguments& arguments, std::vector<TensorInfo> inputs, const NamedTensors& given) {
  BuildOptions options = arguments.build;
  if (options.profiles.empty()) options.profiles.emplace_back();
  for (Profile& profile : options.profiles) profile = with_sizes_of(given, with_own_names(profile, inputs), inputs);
  // The library would wait for a request to learn a free size. Only a build tells which inputs --output needs.
  const auto refuse_waiting = [&] {
    for (const Profile& profile : options.profiles) refuse_free_sizes(profile, inputs);
  };
  if (options.outputs.empty()) refuse_waiting();
  Engine engine = build_calibrated(options, arguments, inputs);
  std::erase_if(inputs, [&](const TensorInfo& input) { return find_input(engine.inputs(), input.name) == nullptr; });
  refuse_waiting();
  return engine;
}

void check_destination(const std::string& path, const std::vector<std::string>& precious, std::string_view flag) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path folder = fs::path(path).parent_path();
  require(folder.empty() || fs::is_directory(folder, ignored), "cannot write '{}': the folder '{}' does not exist",
          path, folder.string());
  require(!fs::is_directory(path, ignored), "cannot write '{}': it is a folder; give {} the name of a file", path,
          flag);
  for (const std::string& kept : precious)
    if (fs::equivalent(path, kept, ignored))
      fail(ErrorKind::Usage, "{} would overwrite '{}', which this command reads; choose another name", flag, kept);
}

}  // namespace eaves::cli
