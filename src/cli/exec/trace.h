// Times requests as trtexec does: from pinned memory, with each transfer on a stream of its own.
#pragma once

#include "cli/exec/settings.h"
#include "eaves/eaves.h"

namespace eaves::cli::exec {

/// In milliseconds, from the start of the first request.
struct Interval {
  double start = 0, end = 0;

  double length() const { return end - start; }
};

/// One request. Enqueuing is by the host's clock, and the rest by the device's.
struct Query {
  Interval enqueue, to_device, compute, to_host;

  double latency() const { return to_device.length() + compute.length() + to_host.length(); }
};

struct Trace {
  int64_t warm_up_queries = 0;
  std::vector<Query> queries;  ///< Those after the warm-up, by their start. There is at least one.
};

Trace trace_requests(const Engine& engine, const NamedTensors& request, const Timing& timing);

}  // namespace eaves::cli::exec
