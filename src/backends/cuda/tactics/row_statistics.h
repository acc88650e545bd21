// Softmax, layer norm and their kin: statistics of each row, and then the row again in their light.
#pragma once

#include "backends/cuda/codegen/kernel_writer.h"
#include "plan/fusion.h"

namespace eaves::cuda {

/// The ever longer matches whose first statistic is `anchor`. None if it is no such thing.
std::vector<Match> normalizations_from(const Node& anchor, const Site& site);

/// The reductions of such a match, which a kernel takes in one pass each.
class RowStatistics {
 public:
  /// Adds `totals` to the parameters: what the passes so far have found.
  RowStatistics(const Match& match, Parameters& parameters);

  /// The statistics in terms of those totals.
  const KernelWriter::Results& results() const { return results_; }

  /// Defines kPasses, kMaxima and `term(args, parameters..., pass, values)`. `known` must hold results().
  void declare(KernelWriter& writer, Parameters parameters, const Index& index,
               const KernelWriter::Results& known) const;

 private:
  Nodes statistics_;
  KernelWriter::Results results_;
};

}  // namespace eaves::cuda
