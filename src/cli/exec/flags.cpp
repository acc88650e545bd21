// trtexec's flags, from its release 5 to 11: those that act, those that mean nothing here, and those that are refused.
#include <algorithm>

#include "base/fail.h"
#include "base/names.h"
#include "base/table.h"
#include "cli/exec/settings.h"
#include "cli/exec/values.h"
#include "cli/words.h"

namespace eaves::cli::exec {
namespace {

using Value = std::string_view;

struct Flag {
  std::string_view names;  ///< With spaces between them.
  std::string_view form;   ///< Of its value; empty if it takes none.
  std::string_view help;
  void (*apply)(Settings&, Value);
};

/// Flags that share a fate. A name ends in "=" if it takes a value.
struct Verdict {
  std::string_view names;
  std::string_view reason;
};

void set_device(Settings& settings, Value value) {
  settings.building.options.device = parse_number<int>(value) ? text("cuda:{}", value) : std::string(value);
}

void set_pools(Settings& settings, Value list) {
  for (const auto& [pool, size] : parse_pairs(list)) {
    const int64_t bytes = parse_memory(size);
    if (pool == "workspace") {
      settings.building.options.workspace = bytes;
    } else {
      settings.notices.push_back(text("--memPoolSize={} has no effect: the only pool is the workspace", pool));
    }
  }
}

void set_level(Settings& settings, Value value) {
  constexpr int kEfforts[] = {0, 1, 2, 2, 3, 3};
  settings.building.options.effort = kEfforts[parse_count(value, 0, 5)];
}

void start_profile(Settings& settings, Value value) {
  std::vector<ShapeRanges>& profiles = settings.building.profiles;
  const int64_t index = parse_count(value, 0);
  if (index == std::ssize(profiles)) profiles.emplace_back();
  if (index + 1 != std::ssize(profiles)) fail(ErrorKind::Usage, "number the profiles in order, from 0");
}

/// Its place among the choices.
size_t choose(Value value, std::initializer_list<Value> choices) {
  const auto* found = std::ranges::find(choices, value);
  if (found == choices.end()) fail(ErrorKind::Usage, "choose one of {}", join(choices, ", "));
  return found - choices.begin();
}

void set_sparsity(Settings& settings, Value value) {
  if (choose(value, {"force", "enable", "disable"}) == 0)
    fail(ErrorKind::Unsupported, "it would change the weights; prune the model before you export it");
  settings.notices.emplace_back("--sparsity has no effect: all kernels are dense");
}

void set_dla(Settings& /*settings*/, Value value) {
  if (value != "-1") fail(ErrorKind::Unsupported, "eaves does not run on a DLA; drop the flag to use the GPU");
}

template <Precision... kPermitted>
void permit(Settings& settings, Value /*none*/) {
  settings.building.permitted.insert({kPermitted...});
}

constexpr Flag kFlags[] = {
    {"onnx", "FILE", "The model", [](Settings& s, Value v) { s.model = v; }},
    {"uff", "FILE", "A UFF model", [](Settings& s, Value v) { s.model = v, s.is_uff = true; }},
    {"uffInput", "NAME,C,H,W", "Its input, without the batch",
     [](Settings& s, Value v) { add_uff_input(s.building.uff_inputs, v); }},
    {"uffNHWC", "", "Those sizes, and the buffers, are H,W,C", [](Settings& s, Value) { s.building.is_nhwc = true; }},
    {"maxBatch", "N", "Its largest batch", [](Settings& s, Value v) { s.building.max_batch = parse_count(v, 1); }},
    {"batch", "N", "Its batch in the timed requests", [](Settings& s, Value v) { s.batch = parse_count(v, 1); }},
    {"output", "NAME,...", "Tensors to return instead of the model's outputs",
     [](Settings& s, Value v) {
       for (const Value name : split(v, ',')) s.building.options.outputs.emplace_back(name);
     }},
    {"saveEngine", "FILE", "Write the engine", [](Settings& s, Value v) { s.save_engine = v; }},
    {"loadEngine", "FILE", "Run this engine", [](Settings& s, Value v) { s.load_engine = v; }},
    {"device", "N", "The GPU, or cpu (default: the first GPU if there is one)", set_device},

    {"fp16", "", "Permit FP16", permit<Precision::Fp16>},
    {"bf16", "", "Permit BF16", permit<Precision::Bf16>},
    {"int8", "", "Permit INT8", permit<Precision::Int8>},
    {"fp8", "", "Permit FP8", permit<Precision::Fp8>},
    {"best", "", "Permit FP16 and INT8", permit<Precision::Fp16, Precision::Int8>},
    {"noTF32", "", "Multiply in true FP32", [](Settings& s, Value) { s.building.has_tf32 = false; }},
    {"stronglyTyped", "", "Keep the model's types", [](Settings& s, Value) { s.building.is_strongly_typed = true; }},
    {"calib", "FILE", "A calibration cache of TensorRT's, or scales of eaves's",
     [](Settings& s, Value v) { s.building.calibration_cache = v; }},
    {"precisionConstraints", "none|prefer|obey", "Whether the next two apply",
     [](Settings& s, Value v) { s.building.obeys_layer_precisions = choose(v, {"none", "prefer", "obey"}) > 0; }},
    {"layerPrecisions", "NODE:TYPE,...", "The precision of nodes; * stands for any text",
     [](Settings& s, Value v) { add_layer_precisions(s.building.layer_precisions, v); }},
    {"layerOutputTypes", "NODE:TYPE,...", "The same, for their results",
     [](Settings& s, Value v) { add_layer_precisions(s.building.layer_output_types, v); }},
    {"inputIOFormats", "TYPE:chw,...", "The types of the inputs' buffers",
     [](Settings& s, Value v) { s.input_types = parse_io_formats(v); }},
    {"outputIOFormats", "TYPE:chw,...", "The types of the outputs' buffers",
     [](Settings& s, Value v) { s.output_types = parse_io_formats(v); }},

    {"minShapes", "NAME:1x3x8x8,...", "The smallest inputs",
     [](Settings& s, Value v) { add_shapes(s.building.profiles.back().min, v); }},
    {"optShapes", "NAME:SHAPE,...", "The inputs to tune for",
     [](Settings& s, Value v) { add_shapes(s.building.profiles.back().opt, v); }},
    {"maxShapes", "NAME:SHAPE,...", "The largest inputs",
     [](Settings& s, Value v) { add_shapes(s.building.profiles.back().max, v); }},
    {"profile", "N", "Start another set of those three", start_profile},
    {"shapes", "NAME:SHAPE,...", "The inputs of the timed requests",
     [](Settings& s, Value v) { add_shapes(s.shapes, v); }},
    {"useProfile", "N", "Else they are this profile's optimum",
     [](Settings& s, Value v) { s.profile = parse_count(v, 0); }},

    {"memPoolSize", "workspace:MiB", "The most scratch memory for one step", set_pools},
    {"workspace", "MiB", "The same", [](Settings& s, Value v) { s.building.options.workspace = parse_memory(v); }},
    {"builderOptimizationLevel", "0..5", "How long to tune (default: 3)", set_level},
    {"noBuilderCache noCompilationCache", "", "Use no cache of timings and kernels",
     [](Settings& s, Value) { s.building.options.cache = "none"; }},
    {"skipInference buildOnly", "", "Time nothing", [](Settings& s, Value) { s.skips_inference = true; }},

    {"loadInputs", "NAME:FILE,...", "Raw inputs (default: random ones)",
     [](Settings& s, Value v) {
       for (const auto& [name, file] : parse_pairs(v)) s.input_files[name] = file;
     }},
    {"iterations", "N", "The fewest timed requests (default: 10)",
     [](Settings& s, Value v) { s.timing.iterations = parse_count(v, 0); }},
    {"warmUp", "MS", "Run this long first (default: 200)",
     [](Settings& s, Value v) { s.timing.warm_up_ms = parse_amount(v); }},
    {"duration", "S", "The least time to measure for (default: 3)",
     [](Settings& s, Value v) { s.timing.duration_s = parse_amount(v); }},
    {"idleTime", "MS", "Pause between requests", [](Settings& s, Value v) { s.timing.idle_ms = parse_amount(v); }},
    {"sleepTime", "MS", "Pause before the first", [](Settings& s, Value v) { s.timing.sleep_ms = parse_amount(v); }},
    {"infStreams streams", "N", "Send requests on N streams at once",
     [](Settings& s, Value v) { s.timing.streams = parse_count(v, 1, 256); }},
    {"noDataTransfers", "", "Leave the tensors on the device", [](Settings& s, Value) { s.timing.transfers = false; }},
    {"includeDataTransfers", "", "Do not (the default)", [](Settings& s, Value) { s.timing.transfers = true; }},
    {"exposeDMA", "", "Let no transfer overlap other work", [](Settings& s, Value) { s.timing.overlaps = false; }},

    {"verbose", "", "Log the builder's decisions", [](Settings& s, Value) { s.verbose = true; }},
    {"avgRuns", "N", "Requests in each line of the trace (default: 10)",
     [](Settings& s, Value v) { s.reporting.runs_in_average = parse_count(v, 1); }},
    {"percentile", "P,...", "Those of the summary (default: 90,95,99)",
     [](Settings& s, Value v) { s.reporting.percentiles = parse_percentiles(v); }},
    {"dumpOutput", "", "Print the outputs", [](Settings& s, Value) { s.reporting.dumps_output = true; }},
    {"dumpProfile", "", "Print each step's time", [](Settings& s, Value) { s.reporting.dumps_profile = true; }},
    {"dumpLayerInfo", "", "Print the steps", [](Settings& s, Value) { s.reporting.dumps_layers = true; }},
    {"separateProfileRun", "", "Time the steps in a run of their own (always so)", [](Settings&, Value) {}},
    {"profilingVerbosity", "detailed", "Give the steps' tensors and tactics too",
     [](Settings& s, Value v) {
       s.reporting.has_layer_details = choose(v, {"detailed", "verbose", "layer_names_only", "default", "none"}) < 2;
     }},
    {"exportTimes", "FILE", "Write each request's times", [](Settings& s, Value v) { s.reporting.times_file = v; }},
    {"exportOutput", "FILE", "Write the outputs", [](Settings& s, Value v) { s.reporting.output_file = v; }},
    {"exportProfile", "FILE", "Write each step's time", [](Settings& s, Value v) { s.reporting.profile_file = v; }},
    {"exportLayerInfo", "FILE", "Write the steps", [](Settings& s, Value v) { s.reporting.layers_file = v; }},

    {"strictTypes", "", "", [](Settings& s, Value) { s.building.obeys_layer_precisions = true; }},
    {"sparsity", "disable", "", set_sparsity},
    {"useDLACore", "-1", "", set_dla},
};

constexpr Verdict kWithoutEffect[] = {
    {"useCudaGraph noCudaGraph", "a request on a GPU is always one CUDA graph"},
    {"useSpinWait noSpinWait", "the driver chooses how to wait"},
    {"threads", "each stream always has a thread of its own"},
    {"explicitBatch", "an ONNX model's batch is always explicit"},
    {"timingCacheFile=", "no such file is read or written, since timings are always cached, in $EAVES_CACHE"},
    {"avgTiming= minTiming= heuristic maxTactics= tilingOptimizationLevel= l2LimitForTiling=",
     "--builderOptimizationLevel alone decides how long to tune"},
    {"tacticSources=", "cuDNN and cuBLASLt compete where they are installed"},
    {"staticPlugins= plugins= dynamicPlugins= setPluginsToSerialize= ignoreParsedPluginLibs pluginInstanceNorm",
     "TensorRT's plugins cannot be loaded; the common ones are built in, and others can be custom operators"},
    {"refit", "every engine can be refitted, by `eaves refit`"},
    {"versionCompatible vc hardwareCompatibilityLevel= excludeLeanRuntime useRuntime= leanDLLPath= tempdir= "
     "tempfileControls=",
     "every engine opens in later releases and on other GPUs"},
    {"maxAuxStreams=", "independent branches always run side by side"},
    {"int4", "a model's own 4-bit weights need no flag"},
    {"allowGPUFallback", "nothing runs on a DLA"},
    {"directIO preview= nvtxMode= allocationStrategy= persistentCacheRatio= useManagedMemory monitorMemory",
     "eaves has no such setting"},
};

constexpr Verdict kRefused[] = {
    {"deploy= model=", "eaves does not read Caffe; convert the model to ONNX"},
    {"stripWeights stripAllWeights weightless",
     "an engine keeps its weights; to put others into it, use `eaves refit`"},
    {"allowWeightStreaming weightStreamingBudget=", "weights stay on the device; try --fp16 to halve them"},
    {"layerDeviceTypes= buildDLAStandalone", "eaves does not run on a DLA; drop the flag to use the GPU"},
    {"safe restricted consistency", "eaves has no safety-certified runtime"},
    {"runtimePlatform=", "eaves runs on Linux; for another GPU, use `eaves build --target`"},
    {"markDebug= saveDebugTensors= dumpRawBindingsToFile",
     "use `eaves run --output TENSOR -o FILE.npz`, or `eaves compare`"},
};

constexpr std::string_view kBuildingOnly =
    "onnx uff uffInput uffNHWC maxBatch output fp16 bf16 int8 fp8 best noTF32 stronglyTyped calib precisionConstraints "
    "layerPrecisions layerOutputTypes minShapes optShapes maxShapes profile memPoolSize workspace "
    "builderOptimizationLevel";

bool is_among(std::string_view name, std::string_view names) {
  return std::ranges::any_of(split(names, ' '), [&](Value known) { return known.substr(0, known.find('=')) == name; });
}

template <class Entry>
const Entry* find(std::span<const Entry> entries, std::string_view name) {
  const auto found = std::ranges::find_if(entries, [&](const Entry& entry) { return is_among(name, entry.names); });
  return found != entries.end() ? &*found : nullptr;
}

void apply(Settings& settings, std::string_view name, std::optional<Value> value) {
  if (const Flag* flag = find<Flag>(kFlags, name)) {
    if (flag->form.empty() && value) fail(ErrorKind::Usage, "it takes no value");
    if (!flag->form.empty() && value.value_or("").empty()) fail(ErrorKind::Usage, "write --{}={}", name, flag->form);
    return flag->apply(settings, value.value_or(""));
  }
  if (const Verdict* idle = find<Verdict>(kWithoutEffect, name))
    return settings.notices.push_back(text("--{} has no effect: {}", name, idle->reason));
  if (const Verdict* refused = find<Verdict>(kRefused, name)) fail(ErrorKind::Unsupported, "{}", refused->reason);
  fail(ErrorKind::Usage, "there is no such flag; the nearest are {}", nearest_names(text("--{}", name), flag_names()));
}

void check_together(const Settings& settings) {
  const Building& building = settings.building;
  const Reporting& reporting = settings.reporting;
  const auto forbid = [](bool is_wrong, std::string_view message) {
    if (is_wrong) fail(ErrorKind::Usage, "{}", message);
  };
  forbid(settings.model.empty() && settings.load_engine.empty(),
         "name a model with --onnx=FILE or --uff=FILE, or an engine with --loadEngine=FILE");
  forbid(!settings.load_engine.empty() && !settings.save_engine.empty(),
         "--loadEngine and --saveEngine exclude each other; to tune an engine again, use `eaves build`");
  forbid(building.is_strongly_typed && !building.permitted.empty(),
         "--stronglyTyped keeps the model's types, so it excludes --fp16, --bf16, --int8, --fp8 and --best");
  forbid(settings.skips_inference && (reporting.dumps_output || reporting.dumps_profile ||
                                      !(reporting.times_file + reporting.output_file + reporting.profile_file).empty()),
         "--skipInference leaves no times or outputs to dump or export; drop it");
  if (!settings.load_engine.empty()) return;
  forbid(settings.is_uff && building.uff_inputs.empty(), "--uff needs the input's sizes: add --uffInput=NAME,C,H,W");
  forbid(!settings.is_uff && (!building.uff_inputs.empty() || building.is_nhwc),
         "--uffInput and --uffNHWC are for --uff; give an ONNX model's sizes with --shapes");
  forbid(!settings.is_uff && settings.batch > 1, "--batch is for --uff; give an ONNX model's batch with --shapes");
}

}  // namespace

Settings parse_flags(std::span<const std::string> words) {
  Settings settings;
  std::vector<std::string> for_building;
  for (const std::string_view word : words) {
    if (!word.starts_with("--"))
      fail(ErrorKind::Usage, "'{}' is not a flag; write each as --name or --name=value", word);
    const size_t equals = word.find('=');
    const std::string_view name = word.substr(0, equals).substr(2);
    try {
      apply(settings, name, equals == std::string_view::npos ? std::nullopt : std::optional(word.substr(equals + 1)));
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", word, error.what());
    }
    if (is_among(name, kBuildingOnly)) for_building.push_back(text("--{}", name));
  }
  check_together(settings);
  if (settings.load_engine.empty() && !settings.is_uff && settings.building.max_batch > 0)
    settings.notices.emplace_back("--maxBatch has no effect: an ONNX model's largest batch is that of --maxShapes");
  if (!settings.load_engine.empty())
    for (const std::string& flag : for_building)
      settings.notices.push_back(flag + " has no effect: the engine is built already");
  return settings;
}

std::vector<std::string> flag_names() {
  std::vector<std::string> names;
  for (const Flag& flag : kFlags)
    for (const Value name : split(flag.names, ' ')) names.push_back(text("--{}{}", name, flag.form.empty() ? "" : "="));
  for (const Verdict& idle : kWithoutEffect)
    for (const Value name : split(idle.names, ' ')) names.push_back(text("--{}", name));
  return names;
}

std::string help() {
  std::vector<std::vector<std::string>> rows;
  for (const Flag& flag : kFlags)
    if (!flag.help.empty())
      rows.push_back({text("--{}{}{}", join(split(flag.names, ' '), ", --"), flag.form.empty() ? "" : "=", flag.form),
                      std::string(flag.help)});
  return text(
      "Builds and times an engine as TensorRT's trtexec does. A link named trtexec does the same.\n"
      "Usage: eaves exec --onnx=FILE | --uff=FILE | --loadEngine=FILE [FLAGS]\n\n{}\n\n"
      "trtexec's other flags are accepted with a notice, or refused if they would change the result.",
      format_table("<<", rows));
}

}  // namespace eaves::cli::exec
