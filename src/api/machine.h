// The choice of devices and back ends.
#pragma once

#include "base/reporter.h"
#include "plan/backend.h"
#include "runtime/loaded_plan.h"
#include "runtime/network.h"

namespace eaves::api {

/// What CommonOptions::device asks for.
struct DeviceChoice {
  enum class Kind { Auto, Cuda, Cpu, Reference };

  Kind kind = Kind::Auto;
  std::optional<int> ordinal;

  static DeviceChoice parse(std::string_view device);

  /// Refuses to let "auto" take a GPU engine to the CPU, unless someone has asked for a plan for it before.
  void check_for(const EngineContents& engine) const;
};

/// What an engine is planned for and runs on.
class Machine {
 public:
  /// Says so if it gives less than was hoped for.
  static Machine open(const DeviceChoice& choice, const Reporter& reporter);
  /// One that plans with this back end. Without a device it is a described target, which need not be here.
  static Machine of(const std::shared_ptr<Backend>& backend);

  /// Such as "cuda:0".
  const std::string& device() const { return name_; }
  const DeviceInfo& info() const { return backend_ ? backend_->info() : first_->info(); }
  bool is_described() const { return first_ == nullptr; }

  /// Whether the plans run here.
  bool fits(const MachinePlans& plans) const;
  /// What keeps plans for this kind of GPU from running here, if anything does.
  std::optional<std::string> missing_library(const MachinePlans& plans) const;
  /// Whether new plans for this machine replace these: they are for the same device, or were only estimated for it.
  bool supersedes(const MachinePlans& plans) const;
  /// Of those that fit, the ones tuned on this very model of device, or else tuned at all. Null if none fit.
  const MachinePlans* best_fit(std::span<const MachinePlans> cache) const;

  /// In order of preference.
  std::vector<std::shared_ptr<Backend>> backends() const;
  /// The one that holds inputs and outputs. For a described target, this says why nothing can run.
  const std::shared_ptr<Device>& first_device() const;
  Devices devices() const;

 private:
  Machine(std::string name, std::shared_ptr<Device> first, std::shared_ptr<Backend> backend)
      : name_(std::move(name)), first_(std::move(first)), backend_(std::move(backend)) {}

  bool shares_code_with(const MachinePlans& plans) const;

  std::string name_;
  std::shared_ptr<Device> first_;
  std::shared_ptr<Backend> backend_;  ///< Null for the device's own, which only a build needs.
};

/// Such as "NVIDIA H100 80GB HBM3 (sm_90)".
std::string describe(const DeviceInfo& device);

/// What CommonOptions::cache resolves to; empty for no cache.
std::string cache_folder(const std::string& option);

}  // namespace eaves::api
