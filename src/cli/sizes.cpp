#include "cli/sizes.h"

#include <algorithm>
#include <limits>

#include "base/fail.h"
#include "cli/words.h"

namespace eaves::cli {
namespace {

const SizeRange kFreeSize(0, 1, std::numeric_limits<int32_t>::max());

/// The value of a --shape or a --dim, which is a shape of one axis.
struct NamedRanges {
  std::string name;
  std::vector<SizeRange> ranges;
};

std::optional<Dims> parse_dims(std::string_view word) {
  Dims dims;
  if (word.empty()) return dims;
  for (const std::string_view piece : split(word, 'x')) {
    const auto size = parse_number<int64_t>(piece);
    if (!size || *size < 0) return std::nullopt;
    dims.push_back(*size);
  }
  return dims;
}

std::optional<NamedRanges> parse_ranges(std::string_view flag, std::string_view word) {
  const std::optional<Setting> setting = split_setting(word);
  if (!setting) return std::nullopt;
  std::vector<Dims> corners;
  for (const std::string_view piece : split(setting->value, ',')) {
    auto dims = parse_dims(piece);
    if (!dims || (!corners.empty() && dims->size() != corners[0].size())) return std::nullopt;
    corners.push_back(std::move(*dims));
  }
  if (corners.size() != 1 && corners.size() != 3) return std::nullopt;

  NamedRanges parsed{.name = std::string(setting->name)};
  for (size_t axis = 0; axis < corners[0].size(); ++axis) {
    const SizeRange range(corners.front()[axis], corners[corners.size() / 2][axis], corners.back()[axis]);
    if (!holds(range, range.opt)) fail(ErrorKind::Usage, "{} {}: sizes must rise from MIN to OPT to MAX", flag, word);
    parsed.ranges.push_back(range);
  }
  return parsed;
}

std::string_view dim_name(const TensorInfo& tensor, size_t axis) {
  return axis < tensor.dim_names.size() ? std::string_view(tensor.dim_names[axis]) : std::string_view();
}

bool covers(const SizeRange& outer, const SizeRange& inner) {
  return holds(outer, inner.min) && holds(outer, inner.max);
}

bool is_batch(const TensorInfo& input, size_t axis) {
  const std::string_view name = dim_name(input, axis);
  return axis == 0 || name.find("batch") != std::string_view::npos || name.find("Batch") != std::string_view::npos;
}

/// Such as "--shape image=1x3xSIZExSIZE", for the user to fill in.
std::string shape_flag(const TensorInfo& input) {
  std::vector<std::string> sizes;
  for (const SizeRange& range : input.shape)
    sizes.push_back(is_fixed(range) || sizes.empty() ? text("{}", range.opt) : "SIZE");
  return text("--shape {}={}", input.name, input.has_rank ? join(sizes, "x") : "SHAPE");
}

void check_dim(const std::string& name, const SizeRange& range, const std::vector<TensorInfo>& inputs) {
  bool known = false;
  for (const TensorInfo& input : inputs) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (dim_name(input, axis) != name) continue;
      known = true;
      require(covers(input.shape[axis], range),
              "--dim {} does not fit input '{}', which is {}; choose a size within that, or build the model for yours",
              name, input.name, describe(input));
    }
  }
  require(known, "--dim: no input has a dimension named '{}'; the inputs are {}", name,
          join(inputs, ", ", [](const TensorInfo& input) { return text("'{}' ({})", input.name, describe(input)); }));
}

}  // namespace

void add_shape(Profile& profile, std::string_view word) {
  const auto parsed = parse_ranges("--shape", word);
  if (!parsed)
    fail(ErrorKind::Usage, "--shape {}: write NAME=1x3x224x224, or NAME=MIN,OPT,MAX with three such shapes", word);
  if (!profile.shapes.emplace(parsed->name, parsed->ranges).second)
    fail(ErrorKind::Usage, "--shape sets '{}' twice; put --profile between the two", parsed->name);
}

void add_dim(Profile& profile, std::string_view word) {
  const auto parsed = parse_ranges("--dim", word);
  if (!parsed || parsed->ranges.size() != 1) fail(ErrorKind::Usage, "--dim {}: write NAME=N or NAME=MIN,OPT,MAX", word);
  if (!profile.dims.emplace(parsed->name, parsed->ranges[0]).second)
    fail(ErrorKind::Usage, "--dim sets '{}' twice; put --profile between the two", parsed->name);
}

std::string describe(const TensorInfo& tensor) {
  if (tensor.is_sequence) return text("a sequence of {}", to_string(tensor.dtype));
  if (!tensor.has_rank) return text("{} of any shape", to_string(tensor.dtype));
  std::vector<std::string> sizes;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    const SizeRange& range = tensor.shape[axis];
    if (range.max >= kFreeSize.max)
      sizes.emplace_back(dim_name(tensor, axis).empty() ? "?" : dim_name(tensor, axis));
    else
      sizes.push_back(is_fixed(range) ? text("{}", range.min) : text("{}..{}", range.min, range.max));
  }
  return text("{} [{}]", to_string(tensor.dtype), join(sizes, ", "));
}

const TensorInfo* find_input(const std::vector<TensorInfo>& inputs, std::string_view name) {
  const auto found = std::ranges::find(inputs, name, &TensorInfo::name);
  if (found != inputs.end()) return &*found;
  for (const TensorInfo& input : inputs)
    if (input.is_sequence && name.starts_with(input.name + '[') && name.ends_with(']')) return &input;
  // TensorFlow's name for a node's first result.
  return name.ends_with(":0") ? find_input(inputs, name.substr(0, name.size() - 2)) : nullptr;
}

const TensorInfo& input_named(const std::vector<TensorInfo>& inputs, std::string_view name, std::string_view origin) {
  if (const TensorInfo* input = find_input(inputs, name)) return *input;
  require(!inputs.empty(), "{}: there is no input named '{}'; the network has no inputs", origin, name);
  fail(ErrorKind::BadInput, "{}: there is no input named '{}'; the inputs are {}", origin, name,
       join(inputs, ", ", [](const TensorInfo& input) { return text("'{}'", input.name); }));
}

Profile with_own_names(const Profile& profile, const std::vector<TensorInfo>& inputs) {
  Profile renamed{.dims = profile.dims};
  for (const auto& [name, ranges] : profile.shapes) {
    const TensorInfo* input = name.ends_with(":0") ? find_input(inputs, name) : nullptr;
    renamed.shapes[input != nullptr ? input->name : name] = ranges;
  }
  return renamed;
}

void check_profiles(const std::vector<Profile>& profiles, std::vector<TensorInfo>& inputs) {
  for (const Profile& given : profiles) {
    const Profile profile = with_own_names(given, inputs);
    for (TensorInfo& input : inputs)
      if (!input.has_rank && profile.shapes.contains(input.name))
        input = {input.name, input.dtype, std::vector(profile.shapes.at(input.name).size(), kFreeSize)};
    for (const auto& [name, ranges] : profile.shapes) {
      const TensorInfo& input = input_named(inputs, name, "--shape");
      require(std::ranges::equal(input.shape, ranges, covers),
              "--shape asks for {}, but input '{}' is {}; keep to that",
              describe({.dtype = input.dtype, .shape = ranges}), name, describe(input));
    }
    for (const auto& [name, range] : profile.dims) check_dim(name, range, inputs);
  }
}

std::optional<SizeRange> range_of(const TensorInfo& input, size_t axis, const Profile& profile,
                                  const std::vector<TensorInfo>& inputs) {
  if (input.has_rank && is_fixed(input.shape[axis])) return input.shape[axis];
  if (const auto own = profile.shapes.find(input.name); own != profile.shapes.end()) return own->second[axis];
  const std::string name(dim_name(input, axis));
  if (name.empty()) return std::nullopt;
  if (const auto dim = profile.dims.find(name); dim != profile.dims.end()) return dim->second;
  for (const TensorInfo& other : inputs) {
    const auto shape = profile.shapes.find(other.name);
    const auto twin = std::ranges::find(other.dim_names, name);
    if (shape != profile.shapes.end() && twin != other.dim_names.end())
      return shape->second[twin - other.dim_names.begin()];
  }
  return std::nullopt;
}

void refuse_free_sizes(const Profile& profile, const std::vector<TensorInfo>& inputs) {
  std::vector<std::string> flags;
  for (const TensorInfo& input : inputs) {
    if (input.is_sequence || input.is_optional) continue;
    if (!input.has_rank && !profile.shapes.contains(input.name)) flags.push_back(shape_flag(input));
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (is_batch(input, axis) || range_of(input, axis, profile, inputs)) continue;
      const std::string_view name = dim_name(input, axis);
      const std::string flag = name.empty() ? shape_flag(input) : text("--dim {}=SIZE", name);
      if (std::ranges::count(flags, flag) == 0) flags.push_back(flag);
    }
  }
  if (!flags.empty())
    fail(ErrorKind::Usage, "the model leaves sizes free that no option sets; add {} (or a range: MIN,OPT,MAX)",
         join(flags, " "));
}

Profile with_sizes_of(const NamedTensors& given, Profile profile, const std::vector<TensorInfo>& inputs) {
  const Profile chosen = profile;  // Axes of one name need not be equal, so no tensor speaks for another.
  for (const TensorInfo& input : inputs) {
    const auto tensor = given.find(input.name);
    if (tensor == given.end() || profile.shapes.contains(input.name)) continue;
    std::vector<SizeRange> ranges;
    for (const int64_t size : tensor->second.shape())
      ranges.push_back(range_of(input, ranges.size(), chosen, inputs).value_or(size));
    profile.shapes[input.name] = std::move(ranges);
  }
  return profile;
}

size_t profile_serving(const Engine& engine, const NamedTensors& request) {
  const auto serves = [&](const Profile& profile) {
    for (const TensorInfo& input : engine.inputs()) {
      if (!input.has_rank || !request.contains(input.name)) continue;
      const Dims& shape = request.at(input.name).shape();
      for (size_t axis = 0; axis < shape.size(); ++axis)
        if (!holds(range_of(input, axis, profile, engine.inputs()).value_or(1), shape[axis])) return false;
    }
    return true;
  };
  const std::vector<Profile>& profiles = engine.options().profiles;
  const auto found = std::ranges::find_if(profiles, serves);
  return found == profiles.end() ? 0 : found - profiles.begin();
}

}  // namespace eaves::cli
