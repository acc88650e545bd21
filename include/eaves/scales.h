// What a build learns from sample inputs: scales, which can be saved and used again, and the precisions that keep a
// model within an error budget. See docs/precision.md.
#pragma once

#include "eaves/eaves.h"

namespace eaves {

/// The values that a model's tensors take. They hold for any device and any input sizes.
struct Scales {
  struct Range {
    /// What 8-bit integers are to cover. Their codes are unsigned if `low` is not negative.
    double low = 0, high = 0;
    /// The largest finite magnitude that was seen, which may lie outside; 0 if it is not known.
    double peak = 0;

    double bound() const { return -low > high ? -low : high; }
    double largest() const { return peak > bound() ? peak : bound(); }
  };

  std::map<std::string, Range> tensors;
  /// By layer, the mean of each channel of its input. A build corrects the bias for the rounding of the weights.
  std::map<std::string, std::vector<float>> input_means;
  /// The root mean square of each of the model's weights, by which scales from another model are recognised.
  std::map<std::string, double> weights;
  /// For people: how the ranges were found, and from how many samples.
  std::string method;
  int64_t samples = 0;
};

enum class ScalesFormat {
  Eaves,     ///< JSON. Every later release reads it.
  TensorRt,  ///< A calibration cache. It has only a symmetric range for each tensor.
};

/// Measures `options.samples` on `options.device`, and builds no engine.
EAVES_API Scales calibrate(const std::string& path, const BuildOptions& options);
EAVES_API Scales calibrate(std::vector<std::byte> bytes, const BuildOptions& options);

/// The content tells the format.
EAVES_API Scales parse_scales(std::string_view content);
EAVES_API Scales load_scales(const std::string& path);

EAVES_API std::string serialize(const Scales& scales, ScalesFormat format = ScalesFormat::Eaves);
/// Replaces the file in one step.
EAVES_API void save_scales(const Scales& scales, const std::string& path, ScalesFormat format = ScalesFormat::Eaves);

/// "minmax", "percentile", "percentile:99.9", "entropy" or "mse".
EAVES_API Calibration parse_calibration(std::string_view method);
EAVES_API std::string to_string(const Calibration& calibration);

/// The precisions that BuildOptions::max_error led to. Errors are those of the worst output and sample.
struct ErrorBudget {
  struct Layer {
    std::string name;
    Precision precision = Precision::Fp32;
    std::string reason;  ///< Why it is wider than the build tried first; empty if it is not.
    /// With this layer alone in the narrower precision: the outputs' relative L2 error. Nothing if none was needed.
    std::optional<double> sensitivity;
  };

  double max_error = 0;
  double error = 0;           ///< On the samples by which the precisions were chosen.
  double held_out_error = 0;  ///< On those that were not calibrated on.
  int64_t samples = 0, held_out_samples = 0;
  std::vector<Layer> layers;         ///< The convolutions and products, in the order of computing.
  Precision rest = Precision::Fp32;  ///< Of all other nodes.
};

/// Null unless the engine was built with a max_error.
EAVES_API std::shared_ptr<const ErrorBudget> budget_of(const Engine& engine);

}  // namespace eaves
