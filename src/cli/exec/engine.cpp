#include "cli/exec/engine.h"

#include <algorithm>

#include "base/elements.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/random_tensor.h"
#include "cli/exec/log.h"
#include "cli/inputs.h"
#include "cli/sizes.h"
#include "eaves/scales.h"
#include "eaves/tools.h"

namespace eaves::cli::exec {
namespace {

using Inputs = std::vector<TensorInfo>;

/// In the metadata of an engine whose batch is implicit. eaves.tensorrt reads and writes it too.
constexpr const char* kMaxBatch = "tensorrt.max_batch_size";

bool matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  return star != std::string_view::npos && name.size() + 1 >= pattern.size() &&
         name.starts_with(pattern.substr(0, star)) && name.ends_with(pattern.substr(star + 1));
}

/// Under the inputs' own names. A name without a `*` wins.
template <class Value>
std::map<std::string, Value> by_input(const std::map<std::string, Value>& given, const Inputs& inputs,
                                      std::string_view flag) {
  std::map<std::string, Value> named;
  for (const auto& [pattern, value] : given) {
    const auto is_meant = [&](const TensorInfo& input) { return matches(pattern, input.name); };
    if (std::ranges::none_of(inputs, is_meant)) named[input_named(inputs, pattern, flag).name] = value;
    for (const TensorInfo& input : inputs)
      if (is_meant(input)) named.emplace(input.name, value);
  }
  return named;
}

Profile profile_of(const ShapeRanges& given, const Shapes& request, const Inputs& inputs) {
  Shapes least = by_input(given.min, inputs, "--minShapes"), most = by_input(given.max, inputs, "--maxShapes");
  Shapes optimal = by_input(given.opt, inputs, "--optShapes");
  optimal.merge(by_input(request, inputs, "--shapes"));
  Profile profile;
  for (const TensorInfo& input : inputs) {
    const std::string& name = input.name;
    const size_t bounds = least.count(name) + most.count(name);
    if (bounds == 0 && !optimal.contains(name)) continue;
    if (bounds == 0) least[name] = most[name] = optimal[name];
    const size_t rank = least[name].size();
    if (bounds == 1 || !optimal.contains(name) || optimal[name].size() != rank || most[name].size() != rank)
      fail(ErrorKind::Usage, "give input '{}' --optShapes alone, or with --minShapes and --maxShapes of the same rank",
           name);
    std::vector<SizeRange>& ranges = profile.shapes[name];
    for (size_t axis = 0; axis < rank; ++axis)
      ranges.emplace_back(least[name][axis], optimal[name][axis], most[name][axis]);
  }
  return profile;
}

void set_free_sizes_to_one(Profile& profile, const Inputs& inputs) {
  for (const TensorInfo& input : inputs) {
    if (profile.shapes.contains(input.name) || input.is_sequence || input.is_optional) continue;
    if (!input.has_rank)
      fail(ErrorKind::Usage, "input '{0}' is of unknown rank; give its shape with --shapes={0}:SHAPE", input.name);
    std::vector<SizeRange> shape;
    bool was_free = false;
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      const std::optional<SizeRange> range = range_of(input, axis, profile, inputs);
      was_free |= !range;
      shape.push_back(range.value_or(1));
    }
    if (!was_free) continue;
    warn(
        "Dynamic dimensions required for input: {}, but no shapes were provided. Automatically overriding shape to: {}",
        input.name, join(shape, "x", [](const SizeRange& range) { return text("{}", range.opt); }));
    profile.shapes[input.name] = std::move(shape);
  }
}

/// UFF's callers give three sizes whatever the input's rank, and by default in CHW order whatever the graph's.
void register_uff_inputs(BuildOptions& options, const Settings& settings, const Inputs& inputs) {
  const Building& building = settings.building;
  const int64_t batch = building.max_batch > 0 ? building.max_batch : std::max<int64_t>(settings.batch, 1);
  options.metadata[kMaxBatch] = text("{}", batch);
  Profile& profile = options.profiles.emplace_back();
  for (const auto& [name, sizes] : by_input(building.uff_inputs, inputs, "--uffInput")) {
    const std::vector<SizeRange>& own = find_input(inputs, name)->shape;
    std::vector<SizeRange>& shape = profile.shapes[name] = {{1, batch, batch}};
    if (own.size() == 2) {
      shape.emplace_back(element_count(sizes));
      continue;
    }
    shape.insert(shape.end(), sizes.begin(), sizes.end());
    const bool has_channels_first = own.size() == 4 && own[1] == sizes[0] && own[3] != sizes[0];
    if (!building.is_nhwc && !has_channels_first) options.channels_first.push_back(name);
  }
}

std::vector<Profile> profiles_of(const Settings& settings, Inputs& inputs) {
  std::vector<Profile> profiles;
  for (const ShapeRanges& given : settings.building.profiles)
    profiles.push_back(profile_of(given, settings.shapes, inputs));
  check_profiles(profiles, inputs);
  for (Profile& profile : profiles) set_free_sizes_to_one(profile, inputs);
  return profiles;
}

/// By name, those of the types that differ from the tensors' own.
template <class Tensors, class TypeName>
std::map<std::string, DType> other_types(const std::vector<DType>& types, const Tensors& tensors,
                                         const TypeName& type_name, std::string_view flag) {
  if (types.size() > 1 && types.size() != tensors.size())
    fail(ErrorKind::Usage, "{} has {} entries for {} tensors; give one for each, or one for all", flag, types.size(),
         tensors.size());
  std::map<std::string, DType> others;
  for (size_t i = 0; !types.empty() && i < tensors.size(); ++i)
    if (const DType type = types[i % types.size()]; to_string(type) != type_name(tensors[i]))
      others[tensors[i].name] = type;
  return others;
}

template <class Tensors, class TypeName>
std::map<std::string, DType> other_types(const Settings& settings, const Tensors& inputs, const Tensors& outputs,
                                         const TypeName& type_name) {
  auto others = other_types(settings.input_types, inputs, type_name, "--inputIOFormats");
  others.merge(other_types(settings.output_types, outputs, type_name, "--outputIOFormats"));
  return others;
}

void set_io_types(BuildOptions& options, const Settings& settings, const Inspection& model) {
  options.io_types = other_types(settings, model.inputs, model.outputs, std::mem_fn(&TensorSummary::dtype));
  for (const auto& [name, dtype] : options.io_types)
    if (dtype == DType::Int8)
      fail(ErrorKind::Unsupported,
           "'{}' cannot be stored as int8, whose scale the caller would have to know; choose fp16:chw, or export the "
           "model with int8 inputs and outputs",
           name);
}

Precision precision_of(const Building& building) {
  for (const Precision precision : {Precision::Int8, Precision::Fp8, Precision::Fp16, Precision::Bf16}) {
    if (!building.permitted.contains(precision)) continue;
    if (building.permitted.size() > 1) inform("Of the permitted precisions, the engine takes {}", to_string(precision));
    if (!building.has_tf32) warn("--noTF32 has no effect beside {}", to_string(precision));
    return precision;
  }
  return building.has_tf32 ? Precision::Auto : Precision::Fp32;
}

Samples random_samples(const Inputs& inputs, const Profile& profile) {
  const auto at = [inputs, profile](int64_t index) -> std::optional<Sample> {
    if (index > 0) return std::nullopt;
    Sample sample{.name = "random inputs"};
    for (const TensorInfo& input : inputs) {
      Dims shape;
      if (const auto given = profile.shapes.find(input.name); given != profile.shapes.end()) {
        for (const SizeRange& range : given->second) shape.push_back(range.opt);
      } else {
        for (size_t axis = 0; axis < input.shape.size(); ++axis)
          shape.push_back(range_of(input, axis, profile, inputs).value_or(1).opt);
      }
      sample.inputs.emplace(input.name, random_tensor(input.dtype, shape, sample.inputs.size() + 1));
    }
    return sample;
  };
  return {at, 1};
}

void set_scales(BuildOptions& options, const Building& building, Inputs inputs, const Inspection& model) {
  if (!building.calibration_cache.empty()) {
    options.scales = std::make_shared<Scales>(load_scales(building.calibration_cache));
    return;
  }
  if (model.operators.contains("QuantizeLinear") || model.operators.contains("DequantizeLinear")) return;
  warn(
      "There is no --calib, so the scales come from random inputs: the engine is good for timing, but its results are "
      "not");
  for (TensorInfo& input : inputs)
    if (options.io_types.contains(input.name)) input.dtype = options.io_types.at(input.name);
  options.samples = random_samples(inputs, options.profiles.front());
}

void set_layer_precisions(BuildOptions& options, const Building& building) {
  if (!building.obeys_layer_precisions) {
    if (!building.layer_precisions.empty() || !building.layer_output_types.empty())
      warn("--layerPrecisions and --layerOutputTypes have no effect without --precisionConstraints=prefer or obey");
    return;
  }
  options.layer_precisions = building.layer_precisions;
  for (const LayerPrecision& result : building.layer_output_types) {
    if (result.precision == Precision::Fp32) {
      options.layer_precisions.push_back(result);
    } else {
      warn("--layerOutputTypes={}:{} has no effect: a result is stored narrow wherever that is safe", result.pattern,
           to_string(result.precision));
    }
  }
}

Engine build_engine(const Settings& settings, BuildOptions options) {
  Inputs inputs = peek(settings.model, options).inputs;
  if (settings.is_uff) {
    register_uff_inputs(options, settings, inputs);
  } else {
    options.profiles = profiles_of(settings, inputs);
  }
  options.precision = precision_of(settings.building);
  set_layer_precisions(options, settings.building);

  const bool has_types = !settings.input_types.empty() || !settings.output_types.empty();
  const bool needs_scales = options.precision == Precision::Int8 || options.precision == Precision::Fp8;
  if (!needs_scales && !settings.building.calibration_cache.empty()) warn("--calib has no effect without --int8");
  if (has_types || needs_scales) {
    InspectOptions inspection;
    inspection.outputs = options.outputs;
    const Inspection model = inspect(settings.model, inspection);
    set_io_types(options, settings, model);
    if (needs_scales) set_scales(options, settings.building, inputs, model);
  }
  return build(settings.model, options);
}

Engine load_engine(const Settings& settings, const CommonOptions& options) {
  Engine engine = load(settings.load_engine, {options});
  const auto others = other_types(settings, engine.inputs(), engine.outputs(),
                                  [](const TensorInfo& tensor) { return to_string(tensor.dtype); });
  for (const auto& [name, dtype] : others)
    fail(ErrorKind::Usage, "the engine does not store '{}' as {}; build it with the same formats", name,
         to_string(dtype));
  return engine;
}

Profile chosen_sizes(const Engine& engine, const Settings& settings) {
  const std::vector<Profile>& profiles = engine.options().profiles;
  if (settings.profile >= std::max<int64_t>(std::ssize(profiles), 1))
    fail(ErrorKind::Usage, "--useProfile={}: the engine has {}, counted from 0", settings.profile, profiles.size());
  Profile chosen = profiles.empty() ? Profile() : profiles[settings.profile];
  Inputs inputs = engine.inputs();
  if (engine.metadata().contains(kMaxBatch)) {
    const int64_t batch = std::max<int64_t>(settings.batch, 1);
    for (const TensorInfo& input : inputs) {
      require(holds(input.shape.at(0), batch), "--batch={}: the engine was built for at most {}; raise --maxBatch",
              batch, input.shape[0].max);
      (chosen.shapes[input.name] = input.shape)[0] = batch;
    }
  } else if (settings.batch > 1) {
    fail(ErrorKind::Usage, "--batch is for engines from UFF; give this one's batch with --shapes");
  }
  Profile asked = profile_of({}, settings.shapes, inputs);
  check_profiles({asked}, inputs);
  asked.shapes.merge(chosen.shapes);
  return asked;
}

}  // namespace

Engine open_engine(const Settings& settings) {
  BuildOptions options = settings.building.options;
  options.log = [verbose = settings.verbose](LogLevel level, std::string_view message) {
    if (verbose || level != LogLevel::Debug)
      log(level == LogLevel::Debug ? Level::Verbose : Level::Warning, text("[TRT] {}", message));
  };
  return settings.load_engine.empty() ? build_engine(settings, std::move(options)) : load_engine(settings, options);
}

NamedTensors request_for(const Engine& engine, const Settings& settings) {
  NamedTensors request;
  const auto files = by_input(settings.input_files, engine.inputs(), "--loadInputs");
  for (const std::string& name : generate_missing(request, engine, chosen_sizes(engine, settings))) {
    Tensor& tensor = request.at(name);
    if (const auto file = files.find(name); file != files.end()) {
      const SharedBytes content = map_file(file->second);
      require(
          content.bytes.size() == tensor.byte_size(),
          "'{}' has {} bytes, but input '{}' is {} {}, which takes {}; write it with NumPy's tofile(), or set --shapes",
          file->second, content.bytes.size(), name, to_string(tensor.dtype()), to_string(tensor.shape()),
          tensor.byte_size());
      std::ranges::copy(content.bytes, tensor.mutable_data());
      inform("Using values loaded from {} for input {}", file->second, name);
    } else {
      inform("Using random values for input {}", name);
    }
    inform("Input binding for {} with dimensions {} is created.", name, join(tensor.shape(), "x"));
  }
  return request;
}

}  // namespace eaves::cli::exec
