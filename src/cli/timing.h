// How `bench` measures. Each part has a budget, so a GPU takes about 1.5 s, and a slow device runs only a few times.
#pragma once

#include "eaves/eaves.h"

namespace eaves::cli {

/// What is asked of an engine, over and over.
struct Traffic {
  /// For each request of a pass, the shape of each input.
  std::vector<std::vector<Dims>> shapes;
  /// A smaller request takes the start of each.
  NamedTensors inputs;
  /// Each makes all the requests, with a thread and a context of its own.
  int streams = 1;
};

/// The times of requests that were each waited for, in microseconds.
struct Latencies {
  int64_t runs = 0;
  double min = 0, median = 0, p90 = 0, p99 = 0, max = 0;
  double requests_per_s = 0;  ///< Of all streams together.
};

struct Timings {
  Latencies on_device;       ///< Inputs and outputs stay on the device.
  Latencies with_transfers;  ///< From host tensors to host tensors.
  /// On the device, without waiting in between: the median over rounds of the mean of 30 ms of requests.
  double back_to_back_us = 0;
  int64_t rounds = 0;
  /// The same over the first pass, which meets its shapes for the first time. 0 where a pass is one request.
  double first_pass_us = 0;
};

Timings time_engine(const Engine& engine, const Traffic& traffic);

}  // namespace eaves::cli
