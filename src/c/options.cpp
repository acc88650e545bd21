#include "c/options.h"

#include "c/boundary.h"
#include "eaves/scales.h"

namespace eaves::c {
namespace {

std::string text_of(const char* given, const char* otherwise = "") { return given != nullptr ? given : otherwise; }

/// The enumerator whose name is given, or the first. `names` are in their order.
template <class Enum>
Enum choice_of(const char* option, const char* given, std::initializer_list<std::string_view> names) {
  if (given == nullptr) return Enum{};
  if (const auto* found = std::ranges::find(names, given); found != names.end()) return Enum(found - names.begin());
  std::string message = std::string(option) + " cannot be '" + given + "'; the choices are:";
  for (const std::string_view name : names) message.append(" ").append(name);
  misused(message);
}

std::vector<std::string> names_of(const char* const* names, size_t count, const char* option) {
  std::vector<std::string> copies;
  for (const char* name : array_of(names, count, option)) copies.emplace_back(needed(name, option));
  return copies;
}

std::map<std::string, std::string> map_of(const eaves_pair* pairs, size_t count, const char* option) {
  std::map<std::string, std::string> map;
  for (const auto& [name, value] : array_of(pairs, count, option)) map[needed(name, option)] = needed(value, option);
  return map;
}

std::vector<Profile> profiles_of(std::span<const eaves_sizes> all) {
  std::vector<Profile> profiles;
  for (const eaves_sizes& sizes : all) {
    const std::string name = needed(sizes.name, "sizes.name");
    if (sizes.profile < 0 || sizes.profile >= std::ssize(all) || sizes.rank < EAVES_DIMENSION)
      misused("the sizes of '" + name + "' have a wrong profile or rank; count profiles from 0, without gaps");
    profiles.resize(std::max<size_t>(profiles.size(), sizes.profile + 1));
    std::vector<SizeRange> ranges;
    for (const auto& [min, opt, max] : array_of(sizes.ranges, std::abs(sizes.rank), "sizes.ranges"))
      ranges.emplace_back(min, opt, max);
    if (sizes.rank == EAVES_DIMENSION) {
      profiles[sizes.profile].dims[name] = ranges[0];
    } else {
      profiles[sizes.profile].shapes[name] = std::move(ranges);
    }
  }
  return profiles;
}

template <class Options>
CommonOptions common_of(const Options& given) {
  CommonOptions options{.device = text_of(given.device, "auto"),
                        .cache = text_of(given.cache),
                        .threads = static_cast<int>(std::clamp<int64_t>(given.threads, INT32_MIN, INT32_MAX))};
  if (given.log != nullptr)
    options.log = [log = given.log, data = given.user_data](LogLevel level, std::string_view message) {
      log(data, static_cast<int32_t>(level), std::string(message).c_str());
    };
  if (given.progress != nullptr)
    options.progress = [report = given.progress, data = given.user_data](const Progress& now) {
      return report(data, std::string(now.phase).c_str(), now.done, now.total) == 0;
    };
  return options;
}

}  // namespace

BuildOptions options_of(const eaves_build_options* callers) {
  constexpr int kChannels = 3;
  const eaves_build_options given = up_to_date(callers);
  BuildOptions options{common_of(given)};
  options.precision = parse_precision(text_of(given.precision, "auto"));
  options.profiles = profiles_of(array_of(given.sizes, given.sizes_count, "sizes"));
  options.outputs = names_of(given.outputs, given.outputs_count, "outputs");
  options.signature = text_of(given.signature);
  options.tags = names_of(given.tags, given.tags_count, "tags");
  options.target = text_of(given.target);
  options.tactics_from = text_of(given.tactics_from);
  if (given.workspace != 0) options.workspace = given.workspace;
  if (given.effort != EAVES_EFFORT_DEFAULT) options.effort = given.effort - EAVES_EFFORT_0;
  options.own_kernels = given.own_kernels != 0;
  options.metadata = map_of(given.metadata, given.metadata_count, "metadata");

  if (given.scales != nullptr) options.scales = std::make_shared<Scales>(load_scales(given.scales));
  for (const auto& [pattern, precision] :
       array_of(given.layer_precisions, given.layer_precisions_count, "layer_precisions"))
    options.layer_precisions.push_back(
        {needed(pattern, "layer_precisions"), parse_precision(needed(precision, "layer_precisions"))});

  options.input_formats = map_of(given.input_formats, given.input_formats_count, "input_formats");
  options.pictures.resize = choice_of<Resize>("resize", given.resize, {"stretch", "crop", "letterbox"});
  if (given.mean != nullptr) options.pictures.mean.assign(given.mean, given.mean + kChannels);
  if (given.deviation != nullptr) options.pictures.deviation.assign(given.deviation, given.deviation + kChannels);
  if (options.input_formats.empty() && options.pictures != PictureOptions())
    misused("resize, mean and deviation apply to frames; name the inputs that take those in input_formats");

  for (const auto& [name, type] : map_of(given.io_types, given.io_types_count, "io_types")) {
    const std::optional<DType> dtype = parse_dtype(type);
    if (!dtype) misused("io_types has the unknown type '" + type + "'; give NumPy's name for one, such as float16");
    options.io_types[name] = *dtype;
  }
  options.channels_first = names_of(given.channels_first, given.channels_first_count, "channels_first");
  options.lean = given.lean != 0;
  return options;
}

LoadOptions options_of(const eaves_load_options* callers) {
  const eaves_load_options given = up_to_date(callers);
  return {common_of(given), choice_of<Replan>("replan", given.replan, {"auto", "never", "always"})};
}

}  // namespace eaves::c
