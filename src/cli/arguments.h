#pragma once

#include <optional>

#include "cli/pictures/prepare.h"
#include "eaves/options.h"

namespace eaves::cli {

enum class Command { Build, Run, Bench, Explain, Compare, Inspect, Extract, Convert, Refit };

/// The flags of `explain` alone.
struct ExplainArguments {
  std::string html;
  std::string trace;
  std::string sweep;
  std::vector<std::string> versus;  ///< All the words after --versus.
  bool baseline = false;
  bool errors = false;
  bool all = false;
};

/// The flags that only compare, inspect, extract and convert have.
struct ToolArguments {
  std::string against;
  std::optional<double> tolerance;
  bool all = false;
  bool nodes = false;
  std::vector<std::string> from, to, dtypes;
  bool external_data = false;
};

/// The files that calibration reads and writes.
struct CalibrationArguments {
  std::string data;
  std::string scales;
  std::string save_scales, save_cache;
};

/// A command line, parsed.
struct Arguments {
  Command command = Command::Run;
  std::string source;               ///< The model or engine.
  std::string weights;              ///< What `refit` takes them from.
  std::string destination;          ///< -o; empty if it is not given.
  std::vector<std::string> inputs;  ///< Each NAME=FILE or FILE.
  BuildOptions build;
  std::vector<std::string> build_flags;  ///< Those that were given and only mean something to a build.
  std::optional<Replan> replan;
  int top = 0;  ///< 0 if no classes are to be printed.
  std::string labels;
  CalibrationArguments calibration;
  ExplainArguments explain;
  ToolArguments tools;
  int mixed = 0;  ///< How many requests of random sizes to time; 0 for one of the chosen sizes.
  int streams = 1;
  bool json = false;
  bool verbose = false;
};

/// Returns nothing once it has printed the help or the version. A wrong call is an ErrorKind::Usage.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

/// The flags of a command or, for "", the commands.
std::vector<std::string> words_after(const std::string& command);

}  // namespace eaves::cli
