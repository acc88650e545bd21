#pragma once

#include "api/calibration/histogram.h"
#include "api/calibration/study.h"
#include "api/runner.h"

namespace eaves::api {

/// What has been seen of a model. Its size does not depend on the number of requests.
struct Observations {
  struct Activation {
    std::set<std::string> names;  ///< Its own, and those of the views of it that layers read.
    double peak = 0;
    bool has_negatives = false;
    std::optional<Histogram> histogram;  ///< Of those that may be quantised.
  };
  struct Means {
    std::vector<double> sums;
    double weight = 0;
  };

  std::map<std::string, Activation> activations;
  std::map<std::string, Means> input_means;  ///< By layer.

  Scales to_scales(const Calibration& calibration) const;
};

/// Runs a graph in floats, as far as its last layer. The device reduces each tensor to a few numbers, so that only the
/// inputs of layers come to the host, and of large ones only a share.
class Observer {
 public:
  /// `sizes` are those of a typical request.
  Observer(const Study& study, const Graph& graph, const Bindings& sizes, Observations& observations);

  void observe(const NamedTensors& request);

 private:
  /// The places among the outputs of what is measured.
  struct ActivationProbe {
    Observations::Activation* record;
    size_t peak = 0, lowest = 0, values = 0;
  };
  struct MeansProbe {
    Observations::Means* record;
    size_t means = 0;
  };

  Graph with_probes(const Graph& graph, const Bindings& sizes, Observations& observations);

  std::vector<ActivationProbe> activations_;
  std::vector<MeansProbe> means_;
  std::unique_ptr<PlanStore> store_;  ///< These two are null if there is nothing to measure.
  std::unique_ptr<Runner> runner_;
};

}  // namespace eaves::api
