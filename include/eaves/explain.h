// Why a model takes the time that it takes. Times are microseconds for one request.
#pragma once

#include <optional>

#include "eaves/eaves.h"
#include "eaves/limits.h"

namespace eaves {

/// What keeps a step from being faster.
enum class Bound {
  Arithmetic,
  Memory,
  Launches,     ///< It is so short that starting it is most of its time.
  Parallelism,  ///< It has too little work to keep the whole device busy.
  Host,         ///< The device waits while the host computes or decides.
  Transfer,
};

/// Where a step lies, the network being all from the first convolution or product to the last.
enum class Phase { Before, Network, After };

/// What became of a node of the model.
enum class Fate {
  Kernel,   ///< It is the main work of a step.
  Fused,    ///< Another node's step does it on the way.
  Folded,   ///< It was computed once, when the engine was built.
  Free,     ///< It only changes how a tensor is addressed.
  Dropped,  ///< Nothing needs it.
  Host,     ///< The device has no kernel for it.
  Input,
};

EAVES_API std::string_view to_string(Bound bound);
EAVES_API std::string_view to_string(Phase phase);
EAVES_API std::string_view to_string(Fate fate);

struct ExplainedStep {
  /// One run of it, from the start of the request. Until `start_us` it can only fetch weights and wait for others.
  struct Run {
    double launch_us = 0, start_us = 0, end_us = 0;
  };

  std::string name;       ///< Of its main source node.
  std::string operators;  ///< Such as "Conv + Relu".
  std::vector<std::string> source_nodes;
  std::string result;         ///< Such as "float16 [1, 64, 56, 56]".
  std::vector<size_t> after;  ///< The steps that it waits for.
  std::string unfused;        ///< Why it is not part of the last of those; empty if there is none.
  Phase phase = Phase::Network;

  std::string device;
  std::string tactic;
  std::string candidate;
  Precision precision = Precision::Fp32;  ///< Of its products or, if it has none, of its result.
  std::optional<double> error;            ///< Of its result, as compare() measures it; with ExplainOptions::errors.
  int64_t tasks = 0;                      ///< What processors can take one each; 0 if unknown.

  std::vector<Run> runs;  ///< Several in a loop, and none in a branch that was not taken. All below is for all of them.
  double flops = 0;       ///< Of its nodes.
  double own_flops = 0;   ///< Of the tactic's products, which Winograd's method makes fewer.
  double bytes = 0;
  double weight_bytes = 0;  ///< Among `bytes`.
  double arithmetic_us = 0;
  double memory_us = 0;
  std::string memory;   ///< The one of Limits::memories that sets `memory_us`.
  double floor_us = 0;  ///< The larger of the two.
  double time_us = 0;   ///< Steps that overlap share their time.
  Bound bound = Bound::Launches;
};

struct ExplainedNode {
  std::string name;
  std::string op;
  std::vector<size_t> inputs;  ///< The nodes whose results it reads.
  double flops = 0;
  Fate fate = Fate::Dropped;
  std::string reason;
  std::optional<size_t> step;
};

struct Advice {
  std::string kind;  ///< "precision", "batch", "cut", "transfers", "host", "effort", "shape" or "device".
  std::string text;
  std::string command;  ///< For a shell; empty where only a change of the model or its caller helps.
  double saves_us = 0;  ///< For as many samples as the request has now. 0 promises nothing.
};

struct Explanation {
  struct Input {
    std::string name;
    DType dtype = DType::Float32;
    Dims shape;
    bool is_generated = false;
  };

  /// The same kernels with nothing fused, launched one by one as a framework does.
  struct Baseline {
    double time_us = 0;
    int64_t launches = 0;
    double bytes = 0;
    Bound bound = Bound::Launches;
  };

  std::string title;
  std::string device;  ///< As Engine::device() and Engine::device_name().
  std::string device_name;
  Limits limits;
  Precision precision = Precision::Auto;
  std::vector<Input> inputs;

  double flops = 0;  ///< Of the model's convolutions, products and recurrences, a multiply-add being 2.
  int64_t parameters = 0;
  int64_t launches = 0;
  double bytes = 0;
  bool is_measured = false;  ///< If not, all times are estimates for a GPU that is not there.
  double time_us = 0;        ///< With requests back to back, and their tensors on the device.
  double floor_us = 0;
  Bound bound = Bound::Launches;  ///< The one with the most time.
  double with_transfers_us = 0;   ///< From host tensors to host tensors; 0 where that is the same, or unknown.
  std::optional<Baseline> baseline;

  std::vector<std::string> verdict;
  std::vector<Advice> advice;  ///< What saves most comes first.
  std::vector<ExplainedStep> steps;
  std::vector<ExplainedNode> nodes;

  /// The time of the steps with this bound, or in this phase.
  EAVES_API double time_us_in(Bound which) const;
  EAVES_API double time_us_in(Phase which) const;
};

struct ExplainOptions {
  /// The file that the engine came from, for the title and, if it is a model, for the commands in advice.
  std::string source;
  bool source_is_engine = false;
  /// Whether to build and time the baseline too, which takes as long as a build.
  bool baseline = false;
  LogCallback log;
  ProgressCallback progress;
  /// Whether to find each step's error, which takes another build and a run of the reference.
  bool errors = false;
  /// The words that gave the build its samples or scales, such as {"--scales", "model.scales"}, for the commands in
  /// advice. Without them, those for an 8-bit engine calibrate on generated inputs.
  std::vector<std::string> sample_flags;
};

/// Explains a model or an engine on the GPU that `build.target` describes. Nothing is compiled or run.
EAVES_API Explanation estimate(const std::string& path, const BuildOptions& build, const ExplainOptions& options = {});

/// Explanations side by side, and what tells them apart.
struct Comparison {
  std::string title;
  bool is_sweep = false;
  std::vector<Explanation> cases;
  std::vector<std::string> verdict;
};

/// Says why one of two is slower.
EAVES_API Comparison versus(Explanation first, Explanation second);
/// Says where the bound changes over settings of one model, such as "batch=8", and what optimising gains at each.
EAVES_API Comparison sweep(std::vector<std::pair<std::string, Explanation>> cases);

enum class Detail {
  Brief,  ///< The slowest steps, and counts of the nodes.
  Full,   ///< Every step and every node.
};

/// For a terminal.
EAVES_API std::string to_string(const Explanation& explanation, Detail detail = Detail::Brief);
EAVES_API std::string to_string(const Comparison& comparison);

EAVES_API std::string to_json(const Explanation& explanation);
EAVES_API std::string to_json(const Comparison& comparison);

/// One page, which needs no other file and no network.
EAVES_API std::string to_html(const Explanation& explanation);
EAVES_API std::string to_html(const Comparison& comparison);

/// The timeline, in the JSON format that Perfetto and chrome://tracing open.
EAVES_API std::string to_trace(const Explanation& explanation);
EAVES_API std::string to_trace(const Comparison& comparison);

}  // namespace eaves
