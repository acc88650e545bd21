#include "cli/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/fail.h"
#include "cli/sizes.h"
#include "cli/values.h"
#include "cli/version.h"
#include "eaves/scales.h"

namespace eaves::cli {
namespace {

constexpr const char* kMachine = "Machine";
constexpr const char* kSizes = "Sizes";
constexpr const char* kBuilding = "Building a model";
constexpr const char* kPrecision = "Precision";
constexpr const char* kPictures = "Pictures";

using Words = std::vector<std::string>;

/// Declares the commands and their flags, and gathers their values.
class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", describe_version, "Print the release, and the devices and libraries found");
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(34);
    declare_build(add_command(Command::Build, "build", "Build a model into an engine, or tune an engine again"));
    declare_run(add_command(Command::Run, "run", "Run a model or an engine on arrays or pictures"));
    declare_bench(add_command(Command::Bench, "bench", "Time a model or an engine"));
    declare_explain(add_command(Command::Explain, "explain", "Say why a model or an engine takes the time it takes"));
    declare_compare(add_command(Command::Compare, "compare", "Check an engine, and find the node where it goes wrong"));
    declare_inspect(add_command(Command::Inspect, "inspect", "Say what a model or an engine holds, without building"));
    declare_extract(
        add_command(Command::Extract, "extract", "Cut a model at named tensors, and write the part as ONNX"));
    declare_writing(add_command(Command::Convert, "convert", "Write a model of any format as standard ONNX"));
    declare_refit(add_command(Command::Refit, "refit", "Put new weights into an engine, without tuning it again"));
    // main() takes these two, which are here for the help.
    app_.add_subcommand("exec", "Build and time with the flags of TensorRT's trtexec");
    app_.add_subcommand("completion", "Print the completion script for bash, zsh or fish");
  }

  Words words_after(const std::string& name) const {
    Words words;
    const CLI::App* chosen = name.empty() ? &app_ : nullptr;
    for (const CLI::App* command : app_.get_subcommands({})) {
      if (name.empty()) words.push_back(command->get_name());
      if (command->get_name() == name) chosen = command;
    }
    if (chosen == nullptr) return words;
    for (const CLI::Option* flag : chosen->get_options())
      if (flag->nonpositional()) words.push_back(flag->get_name());
    return words;
  }

  std::optional<Arguments> parse(int argc, const char* const* argv) {
    try {
      app_.parse(set_versus_aside(argc, argv), argv);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      if (app_.get_subcommands().empty())
        fail(ErrorKind::Usage, "'{}' is not a command; choose {}, or see 'eaves --help'", argv[1], commands());
      fail(ErrorKind::Usage, "{}; see 'eaves {} --help'", error.what(), app_.get_subcommands()[0]->get_name());
    }
    if (app_.get_subcommands().empty()) fail(ErrorKind::Usage, "name a command: {}; see 'eaves --help'", commands());
    interpret(*app_.get_subcommands()[0]);
    return arguments_;
  }

 private:
  /// Such as "build, run or bench".
  std::string commands() const {
    std::string names =
        join(app_.get_subcommands({}), ", ", [](const CLI::App* command) { return command->get_name(); });
    return names.replace(names.rfind(','), 1, " or");
  }

  CLI::App& add_command(Command which, const char* name, const char* summary) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.callback([this, which] { arguments_.command = which; });
    add(command, "MODEL", arguments_.source, "", "An ONNX, TensorFlow or UFF model, or an engine")->required();
    command.add_flag("-v,--verbose", arguments_.verbose, "Log the builder's decisions, and list the plan's steps");
    return command;
  }

  static CLI::Option* add(CLI::App& command, const char* names, std::string& value, const char* form,
                          const char* help) {
    return command.add_option(names, value, help)->type_name(form);
  }

  /// A flag that may be repeated, with one value each time.
  static CLI::Option* add(CLI::App& command, const char* names, Words& values, const char* form, const char* help) {
    return command.add_option(names, values, help)->type_name(form)->allow_extra_args(false);
  }

  static CLI::Option* add(CLI::App& command, const char* names, int& value, int least, int most, const char* help) {
    return command.add_option(names, value, help)->type_name("N")->check(CLI::Range(least, most).description(""));
  }

  void declare_signature(CLI::App& command) {
    BuildOptions& build = arguments_.build;
    add(command, "--signature", build.signature, "NAME", "A SavedModel's signature (default: serving_default)");
    add(command, "--tag", build.tags, "TAG", "A tag of the SavedModel's graph (default: serve)");
  }

  void declare_machine(CLI::App& command) {
    BuildOptions& build = arguments_.build;
    command.option_defaults()->group(kMachine);
    add(command, "--device", build.device, "DEVICE", "auto (the GPU if there is one), cuda, cuda:N, cpu or reference");
    add(command, "--threads", build.threads, 1, 4096, "Host threads (default: all)");
    add(command, "--cache", build.cache, "DIR|none", "Compiled kernels and timings (default: $EAVES_CACHE)");
  }

  void declare_shared(CLI::App& command) {
    BuildOptions& build = arguments_.build;
    declare_machine(command);
    command.option_defaults()->group(kSizes);
    add(command, "--shape", shapes_, "NAME=SHAPE", "An input's shape, as 1x3x224x224 or as three: MIN,OPT,MAX");
    add(command, "--dim", dims_, "NAME=SIZE", "A named dimension in every input, as N or as MIN,OPT,MAX");
    command.add_flag("--profile")->description("Start another set of --shape and --dim");

    command.option_defaults()->group(kBuilding);
    add(command, "--output", build.outputs, "TENSOR", "Return this tensor instead of the model's outputs");
    add(command, "--input-format", formats_, "NAME=FORMAT", "Take frames of any size, such as uint8:nhwc:bgr");
    declare_signature(command);
    add(command, "--effort", build.effort, 0, 3, "How long to tune, from 0 to 3 (default: 2)");
    add(command, "--tactics-from", build.tactics_from, "ENGINE", "Repeat that engine's choices bit for bit, or fail");
    add(command, "--workspace", workspace_, "BYTES", "The most scratch memory for one step (default: 256M)");
    command.add_flag("--own-kernels", build.own_kernels, "Leave out cuDNN and cuBLASLt");
    declare_precision(command);
  }

  void declare_precision(CLI::App& command) {
    CalibrationArguments& files = arguments_.calibration;
    command.option_defaults()->group(kPrecision);
    add(command, "--precision", precision_, "PRECISION",
        "auto (the model's, with TF32), fp32, tf32, fp16, bf16, int8, fp8");
    auto* data =
        add(command, "--calibrate", files.data, "DATA", "Sample inputs: a folder of pictures or arrays, or an .npz");
    add(command, "--calibration", method_, "METHOD", "mse (the default), minmax, entropy or percentile[:99.99]")
        ->needs(data);
    add(command, "--scales", files.scales, "FILE", "Saved scales, or a TensorRT calibration cache");
    add(command, "--save-scales", files.save_scales, "FILE", "Save what calibration found");
    add(command, "--save-tensorrt-cache", files.save_cache, "FILE", "The same as a TensorRT calibration cache");
    command
        .add_option("--max-error", arguments_.build.max_error, "Take the fastest precisions within this error on DATA")
        ->type_name("ERROR");
    add(command, "--layer-precision", layer_precisions_, "PATTERN=TYPE", "Set that of the nodes whose names match");
  }

  /// The flags of the commands that run something.
  void declare_requests(CLI::App& command) {
    add(command, "-i,--input", arguments_.inputs, "[NAME=]FILE", "A .npy, .npz, JPEG or PNG file");
    add(command, "MORE", further_inputs_, "", "")->allow_extra_args()->group("");
    declare_shared(command);
    add(command, "--replan", replan_, "WHEN", "Plan an engine anew: auto (if no stored plan fits), never or always")
        ->group(kMachine);
    declare_pictures(command);
  }

  void declare_pictures(CLI::App& command) {
    command.option_defaults()->group(kPictures);
    add(command, "--resize", resize_, "HOW", "stretch (the default), crop or letterbox");
    add(command, "--mean", mean_, "R,G,B", "A float input is (pixel / 255 - mean) / std (default: 0)");
    add(command, "--std", deviation_, "R,G,B", "On the same scale, from 0 to 1 (default: 1)");
  }

  void declare_build(CLI::App& command) {
    add(command, "-o", arguments_.destination, "ENGINE", "The file to write")->required();
    declare_shared(command);
    add(command, "--target", arguments_.build.target, "GPU", "Plan for a GPU that need not be here, such as sm_90")
        ->group(kMachine);
    command.option_defaults()->group(kBuilding);
    add(command, "--metadata", metadata_, "KEY=VALUE", "Store this in the engine");
    command.add_flag("--lean", arguments_.build.lean,
                     "Store only the plans: smaller, but for this release and machine");
    declare_pictures(command);
  }

  void declare_refit(CLI::App& command) {
    command.remove_option(command.get_option("MODEL"));
    add(command, "ENGINE", arguments_.source, "", "The engine whose kernels to keep")->required();
    add(command, "WEIGHTS", arguments_.weights, "", "Another export of its model, or an .npz of weights by name")
        ->required();
    add(command, "-o", arguments_.destination, "ENGINE", "The file to write")->required();
    declare_machine(command);
  }

  void declare_run(CLI::App& command) {
    add(command, "-o", arguments_.destination, "OUTPUTS.npz", "Save the outputs");
    add(command, "--top", arguments_.top, 1, 1 << 30, "Print a classifier's N best classes");
    add(command, "--labels", arguments_.labels, "FILE", "The names of the classes, one a line");
    declare_requests(command);
  }

  void declare_bench(CLI::App& command) {
    add(command, "--mixed", arguments_.mixed, 2, 100'000,
        "Cycle through N requests, their sizes drawn from the ranges");
    add(command, "--streams", arguments_.streams, 1, 256, "Send requests on N streams at once (default: 1)");
    command.add_flag("--json", arguments_.json, "Print one JSON object");
    declare_requests(command);
  }

  void declare_explain(CLI::App& command) {
    ExplainArguments& explain = arguments_.explain;
    command.add_flag("--all", explain.all, "List every step and every node");
    command.add_flag("--json", arguments_.json, "Print one JSON object");
    add(command, "--html", explain.html, "FILE", "Write a page with plots, a timeline and the graph");
    add(command, "--trace", explain.trace, "FILE", "Write the timeline for Perfetto");
    command.add_flag("--baseline", explain.baseline, "Also time it with one kernel a node");
    command.add_flag("--errors", explain.errors, "Also find each step's error against the reference");
    add(command, "--sweep", explain.sweep, "SETTING=A,B", "Compare values of batch, size, precision or a dimension");
    add(command, "--versus", explain.versus, "OTHER ...", "Compare with another; the options after it are its own");
    declare_requests(command);
    add(command, "--target", arguments_.build.target, "GPU", "Estimate for a GPU that need not be here, such as t4")
        ->group(kMachine);
  }

  /// What follows --versus is a command line of its own. Returns the number of words before it.
  int set_versus_aside(int argc, const char* const* argv) {
    constexpr std::string_view kJoined = "--versus=";
    for (int i = 2; i < argc && std::string_view(argv[1]) == "explain"; ++i) {
      const std::string_view word = argv[i];
      Words& rest = arguments_.explain.versus;
      if (word.starts_with(kJoined)) rest.emplace_back(word.substr(kJoined.size()));
      if (rest.empty() && (word != "--versus" || i + 1 == argc)) continue;
      rest.insert(rest.end(), argv + i + 1, argv + argc);
      return i;
    }
    return argc;
  }

  void declare_compare(CLI::App& command) {
    ToolArguments& tools = arguments_.tools;
    add(command, "--against", tools.against, "OUTPUTS.npz", "Compare with these tensors instead of the reference");
    command.add_option("--tolerance", tools.tolerance, "The largest error that passes (default: by precision)")
        ->type_name("ERROR");
    command.add_flag("--all", tools.all, "List every named tensor, not only the outputs");
    command.add_flag("--json", arguments_.json, "Print one JSON object");
    declare_requests(command);
  }

  /// The flags of the commands that read a model and build nothing.
  void declare_reading(CLI::App& command) {
    add(command, "--shape", shapes_, "NAME=SHAPE", "Fix an input's shape, as 1x3x224x224");
    add(command, "--dim", dims_, "NAME=SIZE", "Fix a named dimension in every input");
    declare_signature(command);
  }

  void declare_inspect(CLI::App& command) {
    command.add_flag("--nodes", arguments_.tools.nodes, "List each node, with its tensors and their types");
    command.add_flag("--json", arguments_.json, "Print one JSON object");
    add(command, "--output", arguments_.build.outputs, "TENSOR", "Look only at what this tensor needs");
    declare_reading(command);
  }

  void declare_writing(CLI::App& command) {
    add(command, "-o", arguments_.destination, "FILE.onnx", "The file to write")->required();
    command.add_flag("--external-data", arguments_.tools.external_data,
                     "Put the weights in FILE.onnx.data (default: beyond 2 GiB)");
    declare_reading(command);
  }

  void declare_extract(CLI::App& command) {
    ToolArguments& tools = arguments_.tools;
    add(command, "--from", tools.from, "TENSOR", "The part's inputs (default: the model's)")->allow_extra_args();
    add(command, "--to", tools.to, "TENSOR", "The part's outputs (default: the model's)")->allow_extra_args();
    add(command, "--dtype", tools.dtypes, "TENSOR=TYPE", "With --shape, the type of one that follows an unknown node");
    declare_writing(command);
  }

  void interpret(const CLI::App& command) {
    if (arguments_.inputs.empty() && !further_inputs_.empty())
      fail(ErrorKind::Usage, "'{0}' follows no option; if it is an input, write -i {0}", further_inputs_[0]);
    arguments_.inputs.insert(arguments_.inputs.end(), further_inputs_.begin(), further_inputs_.end());
    arguments_.build.precision = parse_precision(precision_);
    arguments_.build.calibration = parse_calibration(method_);
    arguments_.build.layer_precisions = parse_layer_precisions(layer_precisions_);
    if (!workspace_.empty()) arguments_.build.workspace = parse_bytes("--workspace", workspace_);
    arguments_.build.profiles = profiles_of(command);
    arguments_.build.metadata = parse_metadata(metadata_);
    arguments_.build.input_formats = parse_formats(formats_);
    for (const CLI::Option* flag : command.parse_order())
      if (flag->get_group() == kBuilding || flag->get_group() == kPrecision ||
          (flag->check_lname("profile") && arguments_.mixed == 0))
        arguments_.build_flags.push_back(flag->get_name());
    if (!replan_.empty())
      arguments_.replan = choose<Replan>(
          "--replan", replan_, {{"auto", Replan::Auto}, {"never", Replan::Never}, {"always", Replan::Always}});
    arguments_.build.pictures.resize = choose<Resize>(
        "--resize", resize_, {{"stretch", Resize::Stretch}, {"crop", Resize::Crop}, {"letterbox", Resize::Letterbox}});
    if (!mean_.empty()) arguments_.build.pictures.mean = parse_mean(mean_);
    if (!deviation_.empty()) arguments_.build.pictures.deviation = parse_deviation(deviation_);
    if (!arguments_.labels.empty() && arguments_.top == 0) arguments_.top = 5;
  }

  /// Each --shape and --dim belongs to the --profile before it, so these three are read in the order given.
  std::vector<Profile> profiles_of(const CLI::App& command) const {
    std::vector<Profile> profiles(1);
    auto shape = shapes_.begin();
    auto dim = dims_.begin();
    for (const CLI::Option* flag : command.parse_order()) {
      if (flag->check_lname("profile")) profiles.emplace_back();
      if (flag->check_lname("shape")) add_shape(profiles.back(), *shape++);
      if (flag->check_lname("dim")) add_dim(profiles.back(), *dim++);
    }
    std::erase_if(profiles, [](const Profile& profile) { return profile.shapes.empty() && profile.dims.empty(); });
    return profiles;
  }

  CLI::App app_{"eaves builds a trained network into an engine, and runs it.", "eaves"};
  Arguments arguments_;
  Words further_inputs_, shapes_, dims_, metadata_, formats_, layer_precisions_;
  std::string precision_ = "auto", method_ = "mse", resize_ = "stretch", replan_, workspace_, mean_, deviation_;
};

}  // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) { return Parser().parse(argc, argv); }

Words words_after(const std::string& command) { return Parser().words_after(command); }

}  // namespace eaves::cli
