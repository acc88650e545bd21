#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "eaves/callbacks.h"
#include "eaves/pictures.h"
#include "eaves/precision.h"
#include "eaves/samples.h"

namespace eaves {

/// The values that a size may take, and the one to tune for.
struct SizeRange {
  SizeRange(int64_t size = 1) : min(size), opt(size), max(size) {}
  SizeRange(int64_t min, int64_t opt, int64_t max) : min(min), opt(opt), max(max) {}

  bool operator==(const SizeRange& other) const { return min == other.min && opt == other.opt && max == other.max; }
  bool operator!=(const SizeRange& other) const { return !(*this == other); }

  int64_t min, opt, max;
};

/// The requests that an engine serves.
struct Profile {
  std::map<std::string, std::vector<SizeRange>> shapes;  ///< By input, a range for each axis.
  std::map<std::string, SizeRange> dims;                 ///< By named dimension, in every input that has it.
};

/// What building and loading share: this machine, and how to report.
struct CommonOptions {
  /// "auto", "cuda", "cuda:N", "cpu" or "reference". "cuda" never falls back to the CPU.
  std::string device = "auto";
  /// The folder of compiled kernels and timings, or "none". Empty means $EAVES_CACHE, else the user's cache folder.
  std::string cache;
  /// Host threads; 0 means all that the process may use.
  int threads = 0;
  /// Without one, notices and warnings go to standard error.
  LogCallback log;
  ProgressCallback progress;
};

struct Scales;  // In eaves/scales.h.

inline constexpr int64_t kDefaultWorkspace = int64_t{256} << 20;

struct BuildOptions : CommonOptions {
  Precision precision = Precision::Auto;
  /// Each request runs under the first profile that holds it. Sizes that none sets come from the requests:
  /// the engine is built for each new shape when it first meets it. A free batch alone is built at once, as 1.
  std::vector<Profile> profiles;
  /// Tensors to return instead of the model's outputs.
  std::vector<std::string> outputs;
  /// A SavedModel's signature, and the tags of its graph. Empty means the only one, or else the one for serving.
  std::string signature;
  std::vector<std::string> tags;
  /// Inputs that are to take video frames of any size, such as {"image", "uint8:nhwc:bgr"}: the engine prepares them
  /// as `pictures` says. A profile's shape for such an input is that of its frames.
  std::map<std::string, std::string> input_formats;
  PictureOptions pictures;
  /// How long to tune, from 0 (trust the cost model) to 3.
  int effort = 2;
  /// The path of an engine whose choices to repeat bit for bit.
  std::string tactics_from;
  /// A GPU to plan for instead of this machine's, such as "sm_90". Its kernels are neither timed nor checked.
  std::string target;
  /// Stored in the engine, beside the model's own.
  std::map<std::string, std::string> metadata;
  /// The most bytes of scratch memory that one step may use, besides its tensors. Any amount will do, even 0.
  int64_t workspace = kDefaultWorkspace;
  /// Leaves out cuDNN and cuBLASLt, whose kernels otherwise compete where they are installed.
  bool own_kernels = false;
  /// By name, inputs and outputs that callers store as another type than the model's. The engine converts them.
  std::map<std::string, DType> io_types;
  /// Inputs whose channels the model has last, and callers give first: NCHW for NHWC. Profiles are in that order too.
  std::vector<std::string> channels_first;

  /// Int8 and Fp8 need these, or `scales`. In any low precision, they show which tensors would overflow FP16.
  Samples samples;
  Calibration calibration;
  /// What an earlier build measured. After a build, what this one used.
  std::shared_ptr<const Scales> scales;
  /// Chooses the fastest mix of precisions whose outputs on `samples` stay within this error, as compare() measures it.
  std::optional<double> max_error;
  /// These override all else, and the later ones the earlier.
  std::vector<LayerPrecision> layer_precisions;

  /// Makes save() and serialize() leave out the graph and its original weights. Such a file only runs, and only in this
  /// release and on the machines that it has plans for.
  bool lean = false;
};

/// What loading does about plans.
enum class Replan {
  Auto,    ///< Where no stored plan fits this machine, build one and say so.
  Never,   ///< Fail instead.
  Always,  ///< Ignore the stored plans.
};

struct LoadOptions : CommonOptions {
  Replan replan = Replan::Auto;
};

}  // namespace eaves
