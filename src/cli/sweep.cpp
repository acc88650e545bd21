#include "cli/sweep.h"

#include "base/fail.h"
#include "cli/sizes.h"
#include "cli/words.h"

namespace eaves::cli {
namespace {

/// New sizes for some axes of one input.
using Axes = std::map<size_t, int64_t>;

[[noreturn]] void refuse_spelling(const Arguments& arguments) {
  fail(ErrorKind::Usage,
       "--sweep {}: write batch=1,8,32 or size=300,1080x1920 or precision=tf32,fp16, or name a dimension of the inputs",
       arguments.explain.sweep);
}

/// An image has four axes, and its few channels come second or last.
Axes image_axes(const TensorInfo& input, const Dims& size) {
  constexpr int64_t kMostChannels = 4;
  if (input.shape.size() != 4) return {};
  const size_t rows = input.shape[3].max <= kMostChannels ? 1 : 2;
  return {{rows, size.front()}, {rows + 1, size.back()}};
}

/// The free axes of an input that a setting is about.
Axes axes_for(const TensorInfo& input, std::string_view setting, const Dims& size) {
  Axes axes;
  for (size_t axis = 0; axis < input.dim_names.size(); ++axis)
    if (input.dim_names[axis] == setting) axes[axis] = size.front();
  if (axes.empty() && setting == "batch" && !input.shape.empty()) axes[0] = size.front();
  if (axes.empty() && setting == "size") axes = image_axes(input, size);
  std::erase_if(axes, [&](const auto& axis) { return is_fixed(input.shape[axis.first]); });
  return axes;
}

void set_axes(Profile& profile, const TensorInfo& input, const Axes& axes, const std::vector<TensorInfo>& inputs) {
  bool needs_shape = profile.shapes.contains(input.name);
  for (const auto& [axis, size] : axes) {
    if (axis < input.dim_names.size() && !input.dim_names[axis].empty())
      profile.dims[input.dim_names[axis]] = size;
    else
      needs_shape = true;
  }
  if (!needs_shape || axes.empty()) return;
  std::vector<SizeRange> shape;
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    const std::optional<SizeRange> given = range_of(input, axis, profile, inputs);
    if (!axes.contains(axis) && !given && axis > 0) refuse_free_sizes(profile, inputs);
    shape.push_back(axes.contains(axis) ? axes.at(axis) : given.value_or(1));
  }
  profile.shapes[input.name] = std::move(shape);
}

void set_size(Arguments& arguments, const Source& source, std::string_view setting, std::string_view value) {
  if (!arguments.inputs.empty())
    fail(ErrorKind::Usage, "--sweep {} chooses the inputs' sizes and generates them; drop -i", setting);
  Dims size;
  for (const std::string_view piece : split(value, 'x')) size.push_back(parse_number<int64_t>(piece).value_or(0));
  if (size.size() > (setting == "size" ? 2U : 1U) || std::ranges::min(size) < 1) refuse_spelling(arguments);

  Profile profile = source.chosen_sizes();
  bool any = false;
  for (const TensorInfo& input : source.inputs()) {
    const Axes axes = axes_for(input, setting, size);
    set_axes(profile, input, axes, source.inputs());
    any = any || !axes.empty();
  }
  require(any,
          "--sweep: the inputs leave no {} free: they are {}; export the model with it free, or compare two exports "
          "with --versus",
          setting == "batch"  ? "batch size"
          : setting == "size" ? "image size"
                              : text("dimension '{}'", setting),
          join(source.inputs(), ", ",
               [](const TensorInfo& input) { return text("'{}' ({})", input.name, describe(input)); }));
  arguments.build.profiles = {profile};
}

}  // namespace

std::vector<SweepCase> sweep_cases(const Arguments& arguments) {
  const std::optional<Setting> parts = split_setting(arguments.explain.sweep);
  if (!parts) refuse_spelling(arguments);
  const auto [setting, values] = *parts;
  const Source source(arguments);
  std::vector<SweepCase> cases;
  for (const std::string_view value : split(values, ',')) {
    Arguments changed = arguments;
    if (setting == "precision") {
      changed.build.precision = parse_precision(value);
      changed.build_flags.emplace_back("--sweep precision");
    } else {
      set_size(changed, source, setting, value);
    }
    const Source checked(changed);  // Before the first of the builds, which are slow.
    cases.push_back({text("{}={}", setting, value), std::move(changed)});
  }
  return cases;
}

}  // namespace eaves::cli
