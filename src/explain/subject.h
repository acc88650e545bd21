// What there is to know about one request, and the way from there to its explanation.
#pragma once

#include "base/reporter.h"
#include "eaves/explain.h"
#include "runtime/network.h"
#include "runtime/tracer.h"

namespace eaves::explain {

struct Measurement {
  double time_us = 0;
  double with_transfers_us = 0;
  std::vector<Tracer::Event> events;  ///< Of a typical request, from its start.
  Bindings sizes;                     ///< With those that it found in the data.
};

struct Subject {
  const Network* network = nullptr;
  BuildOptions options;
  std::string source;  ///< These three as in ExplainOptions.
  bool source_is_engine = false;
  std::vector<std::string> sample_flags;
  std::string device;
  Limits limits;
  std::vector<Explanation::Input> inputs;
  Bindings sizes;
  int questions = 0;  ///< Graphs that a request runs first, to find that this is the one for it.

  std::vector<std::shared_ptr<const Plan>> stages;
  bool is_whole = true;                    ///< False if later stages can only be planned once a run has found a size.
  std::optional<Measurement> measurement;  ///< None for a described target.
  std::optional<Explanation::Baseline> baseline;

  const DeviceInfo& machine() const { return stages.front()->devices.front(); }
  bool is_on_gpu() const { return machine().backend == "cuda"; }
};

Explanation explain(const Subject& subject);

/// What an explanation says of its baseline, which is this subject. The steps go to the debug log.
Explanation::Baseline as_baseline(const Subject& subject, const Reporter& reporter);

}  // namespace eaves::explain
