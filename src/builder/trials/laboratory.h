#pragma once

#include "builder/trial_sizes.h"
#include "builder/trials/rig.h"

namespace eaves::builder {

/// A candidate, generated.
struct Trial {
  const Option* option = nullptr;
  const Candidate* candidate = nullptr;
  Kernel kernel;
  /// A digest of all that its speed and its results depend on, other than the values of constants.
  std::string key;
  /// Why it was dropped; empty if it was not.
  std::string failure;
};

/// What tuning and auditing share over one build: compiled code, and a workbench for each device.
class Laboratory {
 public:
  Laboratory(DiskCache& disk, const TrialSizes& sizes, const Reporter& reporter);

  CodeStore& code() { return code_; }

  /// Fills in each trial's kernel and key, or its failure.
  void generate(std::span<Trial> trials);
  /// Compiles in parallel, and sets the failure of those that do not compile.
  void compile(std::span<Trial* const> trials);

  /// For some trials of one option, whose back end has a device.
  Rig rig_for(std::span<Trial* const> trials, Coverage coverage);

  /// Runs `work`, and makes any error the trial's failure, unless it has left the device unusable.
  void attempt(Trial& trial, const std::function<void()>& work);

  Workbench& bench_of(const Backend& backend);

 private:
  CodeStore code_;
  std::vector<Bindings> sizes_;  ///< The optimal ones, and the smallest if they differ.
  std::map<const Backend*, Workbench> benches_;
};

}  // namespace eaves::builder
