// How `bench` measures. Each part has a budget, so a GPU takes about 1.5 s, and a slow device runs only a few times.
#pragma once

#include "eaves/eaves.h"

namespace eaves::cli {

/// The times of requests that were each waited for, in microseconds.
struct Latencies {
  int64_t runs = 0;
  double min = 0, median = 0, p90 = 0, p99 = 0, max = 0, mean = 0;
};

struct Timings {
  Latencies on_device;       ///< Inputs and outputs stay on the device.
  Latencies with_transfers;  ///< From host tensors to host tensors.
  /// On the device, without waiting in between: the median over rounds of the mean of 30 ms of requests.
  double back_to_back_us = 0;
  int64_t rounds = 0;
};

Timings time_engine(const Engine& engine, const NamedTensors& inputs);

}  // namespace eaves::cli
