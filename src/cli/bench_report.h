#pragma once

#include <optional>

#include "cli/timing.h"

namespace eaves::cli {

/// All that `bench` found.
struct BenchReport {
  struct Input {
    std::string name;
    DType dtype;
    Dims shape;  ///< The most along each axis, if requests differ.
    bool generated;
  };

  std::string device, device_name;
  Precision precision = Precision::Auto;
  std::vector<Input> inputs;
  std::vector<std::vector<Dims>> mixed;  ///< As Traffic::shapes, or empty without --mixed.
  int streams = 1;
  PlanInfo plan;
  Timings timings;
  double build_s = 0;                  ///< 0 if an engine was only loaded.
  std::optional<double> first_load_s;  ///< With starting the device, and any planning for it.
  std::optional<double> load_s;        ///< Once the device is up.
};

std::string to_json(const BenchReport& report);

}  // namespace eaves::cli
