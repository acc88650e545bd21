// A command line of trtexec's, parsed.
#pragma once

#include <set>
#include <span>

#include "eaves/options.h"

namespace eaves::cli::exec {

/// By an input's name, which may hold one `*`.
using Shapes = std::map<std::string, Dims>;

struct ShapeRanges {
  Shapes min, opt, max;
};

/// What decides the engine, if one is built.
struct Building {
  BuildOptions options;  ///< Those that a flag sets directly.
  std::set<Precision> permitted;
  bool has_tf32 = true;
  bool is_strongly_typed = false;
  std::string calibration_cache;
  bool obeys_layer_precisions = false;
  std::vector<LayerPrecision> layer_precisions, layer_output_types;
  std::vector<ShapeRanges> profiles = {{}};

  // Of UFF, whose batch is implicit.
  Shapes uff_inputs;
  bool is_nhwc = false;
  int64_t max_batch = 0;
};

/// How the engine is run.
struct Timing {
  int64_t iterations = 10;
  double warm_up_ms = 200;
  double duration_s = 3;
  double idle_ms = 0;   ///< Between two requests.
  double sleep_ms = 0;  ///< Before the first.
  int64_t streams = 1;
  bool transfers = true;
  bool overlaps = true;  ///< Whether a request's transfers may overlap the computing of its neighbours.
};

/// What is printed and exported.
struct Reporting {
  int64_t runs_in_average = 10;
  std::vector<double> percentiles = {90, 95, 99};
  bool dumps_output = false, dumps_profile = false, dumps_layers = false;
  bool has_layer_details = false;
  std::string times_file, output_file, profile_file, layers_file;
};

struct Settings {
  std::string model, load_engine, save_engine;
  bool is_uff = false;
  bool verbose = false;
  bool skips_inference = false;
  Building building;
  /// One type for all, or one for each.
  std::vector<DType> input_types, output_types;

  // The request.
  Shapes shapes;
  int64_t batch = 0;
  int64_t profile = 0;
  std::map<std::string, std::string> input_files;

  Timing timing;
  Reporting reporting;
  std::vector<std::string> notices;  ///< About the flags that have no effect.
};

/// A wrong flag is an ErrorKind::Usage, and one that would change the result an ErrorKind::Unsupported.
Settings parse_flags(std::span<const std::string> words);

/// Every flag, with its dashes, and with "=" if it takes a value.
std::vector<std::string> flag_names();
std::string help();

}  // namespace eaves::cli::exec
