// Sample inputs, from which a build learns what low precision does to a model.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "eaves/tensor.h"

namespace eaves {

/// One request. Its tensors may lack their batch axis, or hold another batch than the model takes.
struct Sample {
  std::map<std::string, Tensor> inputs;
  std::string name;  ///< For messages, such as a file's; may be empty.
};

struct Samples {
  /// A build asks for 0, 1, 2 and so on, once each, until it gets nothing.
  std::function<std::optional<Sample>(int64_t index)> at;
  /// For progress; 0 if it is not known.
  int64_t count = 0;

  explicit operator bool() const { return static_cast<bool>(at); }
};

/// How the range that 8 bits cover follows from the values that a tensor takes.
struct Calibration {
  enum class Method {
    MinMax,      ///< All of them.
    Percentile,  ///< That share of them, by magnitude.
    Entropy,     ///< Whichever loses the least information.
    Mse,         ///< Whichever gives the least squared error.
  };

  Method method = Method::Mse;
  double percentile = 99.99;
};

}  // namespace eaves
