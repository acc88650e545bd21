#pragma once

#include "builder/trials/workbench.h"

namespace eaves::builder {

/// A plan's memory on its device, with made-up inputs, and versions of its steps that run there. The plan must be all
/// kernels on that one device.
class DryRun {
 public:
  struct Version {
    std::vector<Step> steps;
    std::vector<std::shared_ptr<const Module>> modules;
    std::unique_ptr<Executable> executable;  ///< It refers to the steps.
  };

  DryRun(const Plan& plan, Workbench& bench, Bindings sizes);

  /// At first, the plan's own.
  const Version& current() const { return current_; }
  void adopt(Version version);

  /// Adds a buffer.
  View upload(const Tensor& constant);
  void prepare(Version& version) const;

  /// Whether a version, running in the memory of `home`, beats the current one in each of several rounds.
  bool is_beaten_by(const Version& rival, const DryRun& home) const;

 private:
  std::byte* allocate(int64_t bytes);
  void enqueue(const Version& version) const;
  double time(const Version& version, int runs) const;

  Workbench& bench_;
  Bindings sizes_;
  std::vector<Memory> memory_;
  std::vector<std::byte*> buffers_;
  Version current_;
  int runs_ = 1;
};

}  // namespace eaves::builder
