// The flags that concern scales and the error budget.
#pragma once

#include "cli/arguments.h"
#include "eaves/eaves.h"

namespace eaves::cli {

/// `options` with the samples of --calibrate and the content of --scales. Their first profile sets the size of
/// pictures.
BuildOptions with_calibration(BuildOptions options, const Arguments& arguments, const std::vector<TensorInfo>& inputs);

/// Builds the model or engine with those, and writes the scales where the arguments ask.
Engine build_calibrated(const BuildOptions& options, const Arguments& arguments, const std::vector<TensorInfo>& inputs);

/// The words of the command line that gave the build its samples and scales, and said what to do with them.
std::vector<std::string> sample_flags(const Arguments& arguments);

/// What --max-error led to, and which layers stayed wide. Empty for an engine without a budget.
std::string describe_budget(const Engine& engine);

}  // namespace eaves::cli
